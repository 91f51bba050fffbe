use wmk_plugin_api::{Class, MatMul, Role, ScopeKind, Severity, TimeBasis, TrackKind};

use super::*;

#[test]
fn each_kernel_has_its_operator_shapes_and_module() {
    let capture = analyze(GPU).unwrap();
    let describe =
        |it: &Operator| (it.module.clone().unwrap(), it.matmul.clone().unwrap(), it.precision.clone().unwrap());
    let expected = [("Net/Linear.0", 256, 64), ("Net/Linear.1", 64, 256)]
        .map(|(module, n, k)| (module.to_owned(), MatMul::new(1, 8, n, k), "fp16".to_owned()));
    assert_eq!(Vec::from_iter(of_type(&capture, "aten::addmm").into_iter().map(describe)), expected);
    let upload = of_type(&capture, "aten::copy_")[0];
    assert_eq!((upload.class, upload.role, &upload.module), (Class::Transfer, Some(Role::Input), &None));
}

#[test]
fn the_header_gives_the_device_and_the_rank() {
    let profile = analyze(GPU).unwrap().profile;
    assert_eq!(
        (profile.device.name.as_deref(), profile.rank, &*profile.versions["HIP"]),
        (Some("Sample GPU"), Some(3), "6.4")
    );
    assert_eq!((profile.memory[0].high_water_bytes["reserved"], profile.health.unknown), (4096, 0));
}

#[test]
fn kernels_lie_on_their_streams_with_a_flow_from_each_launch() {
    let capture = analyze(GPU).unwrap();
    let queues = capture.profile.tracks.iter().filter(|track| track.kind == TrackKind::Queue);
    assert!(queues.map(|track| &track.name).eq(["GPU 2 stream 0", "GPU 2 stream 4"]));
    let name = |id| capture.profile.name_of(capture.events.span(id).unwrap().subject).unwrap();
    let launches: Vec<_> = capture.events.flows.iter().map(|flow| name(flow.from)).collect();
    let product = "hipExtModuleLaunchKernel";
    let step = ["hipMemcpyAsync", product, product, "hipExtLaunchKernel", "hipGraphLaunch", "hipGraphLaunch"];
    assert_eq!(launches, step.repeat(2));
}

#[test]
fn a_run_lasts_until_its_last_kernel_ends() {
    let capture = trace(&[
        ("user_annotation", "ProfilerStep#1", 0.0, 10.0, ""),
        ("user_annotation", "ProfilerStep#2", 10.0, 10.0, ""),
        ("xpu_runtime", "urEnqueueKernelLaunch", 1.0, 1.0, r#""correlation": 1"#),
        ("xpu_runtime", "urEnqueueKernelLaunch", 11.0, 1.0, r#""correlation": 2"#),
        ("kernel", "gemm", 5.0, 100.0, r#""correlation": 1"#),
        ("kernel", "gemm", 105.0, 100.0, r#""correlation": 2"#),
    ]);
    let spans = &capture.events.spans;
    assert_eq!(capture.profile.scopes[0].kind, ScopeKind::Run);
    assert_eq!([spans[0].duration, spans[1].start, spans[1].duration], [105_000, 105_000, 100_000]);
    assert_eq!([spans[4].run, spans[5].run], [0, 1]);
    assert_eq!(codes(&capture), ["details_not_recorded"]);
}

#[test]
fn only_the_longest_kernel_of_a_product_claims_its_arithmetic() {
    let capture = trace(&[
        ("cpu_op", "aten::bmm", 0.0, 10.0, r#""Input Dims": [[4, 8, 16], [4, 16, 32]]"#),
        ("cuda_runtime", "cudaLaunchKernel", 1.0, 1.0, r#""correlation": 1"#),
        ("cuda_driver", "cuLaunchKernel", 3.0, 1.0, r#""correlation": 2"#),
        ("kernel", "gemm", 5.0, 9.0, r#""correlation": 1"#),
        ("kernel", "split_k_reduce", 15.0, 2.0, r#""correlation": 2"#),
    ]);
    let products: Vec<_> = of_type(&capture, "aten::bmm").iter().map(|kernel| kernel.matmul.clone()).collect();
    assert_eq!(products, [Some(MatMul::new(4, 8, 32, 16)), None]);
}

#[test]
fn collectives_are_named_by_pytorch_or_else_by_their_kernel() {
    let capture = analyze(GPU).unwrap();
    assert_eq!(of_type(&capture, "allReduce")[0].class, Class::Communication);
    let first = &capture.profile.collectives[0];
    assert_eq!((&*first.id, first.elapsed_ns), ("step5/allReduce#1@0", 80_000));

    let capture = trace(&[
        ("kernel", "void vllm::cross_device_reduce_1stage<half, 8>(int)", 0.0, 5.0, ""),
        ("kernel", "ncclDevKernel_SendRecv(int)", 10.0, 5.0, r#""Collective name": "all_to_allv""#),
        ("kernel", "ncclDevKernel_SendRecv(int)", 20.0, 5.0, r#""Collective name": "recv""#),
    ]);
    let found: Vec<_> = capture.profile.collectives.iter().map(|it| (&*it.op_type, it.point_to_point)).collect();
    assert_eq!(found, [("allReduce", false), ("allToAll", false), ("sendRecv", true)]);
}

#[test]
fn replayed_kernels_and_idle_time_are_explained() {
    let capture = analyze(GPU).unwrap();
    assert_eq!(of_type(&capture, "scale").len(), 1);
    let [replay, idle] = &capture.profile.findings[..] else { panic!("{:?}", capture.profile.findings) };
    assert!(replay.message.starts_with("4 of 12 kernels and copies, with 14% of the GPU's time"), "{replay:?}");
    assert!(idle.message.starts_with("The GPU was idle for 77% of"), "{idle:?}");
}

#[test]
fn without_the_hosts_events_kernels_keep_their_own_names() {
    let capture = gpu_without(&["\"tid\": 70"]);
    assert_eq!((of_type(&capture, "Cijk_Alik_Bljk_HHS_BH").len(), of_type(&capture, "Memcpy HtoD").len()), (1, 1));
    assert_eq!((capture.profile.runs.count, codes(&capture)), (None, vec!["details_not_recorded"]));
}

#[test]
fn without_the_gpus_events_times_are_those_of_launches() {
    for (removed, severity, basis) in [
        (&["\"stream\""][..], Severity::Warning, TimeBasis::Host),
        (&["\"stream\"", "cuda_runtime"], Severity::Info, TimeBasis::Measured),
    ] {
        let profile = gpu_without(removed).profile;
        let finding = &profile.findings[0];
        assert_eq!(
            (&*finding.code, finding.severity, profile.operators[0].time_basis),
            ("launch_times_only", severity, basis)
        );
    }
}

#[test]
fn a_rank_may_be_spelled_as_text_or_with_a_point() {
    for rank in ["\"rank\": \"3\"", "\"rank\": 3.0"] {
        assert_eq!(analyze(&GPU.replace("\"rank\": 3", rank)).unwrap().profile.rank, Some(3));
    }
}
