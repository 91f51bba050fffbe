use crate::kernel::{collective, function, precision, precision_of_kernel};

#[test]
fn the_function_is_the_name_without_scope_templates_or_parameters() {
    for name in [
        "scale",
        "void ops::(anonymous namespace)::scale<4, ops::run(int)::{lambda(float)#1}>(int, float (*)(float))",
        "std::enable_if<(3==2), void>::type ops::scale<2>(float*)",
        "_ZN3ops5scaleILi4EEEvPf",
        "_ZN12_GLOBAL__N_15scaleIDF16bEEvPT_",
        "_Z5scale4Args",
    ] {
        assert_eq!(function(name), "scale", "{name}");
    }
    assert_eq!(["f", "_Z9", "<>", "layer 1"].map(function), ["f", "_Z9", "<>", "layer 1"]);
}

#[test]
fn custom_and_fused_collectives_are_communication() {
    for (name, expected) in [
        ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "allGather"),
        ("ncclDevKernel_SendRecv(ncclDevComm*)", "sendRecv"),
        ("ncclDevKernel_Generic_1(ncclDevComm*)", "collective"),
        ("hcom_broadcast__12_0_1", "broadcast"),
        ("gloo:all_reduce", "allReduce"),
        ("_ZN4vllm26cross_device_reduce_1stageIfLi4EEEvPT_", "allReduce"),
        ("void quickreduce::allreduce_prototype_twoshot<Codec, half>(half const*)", "allReduce"),
        ("void aiter::allReduceQuantFp8<half, 2>(aiter::RankData*)", "allReduce"),
        ("void aiter::reduce_scatter_cross_device_store<half, 8>(int)", "reduceScatter"),
        ("void deep_ep::intranode::combine<half, 8>(int)", "allToAll"),
        ("void deep_ep::intranode::barrier<8>(int**)", "barrier"),
        ("EpDispatchIntraNodeKernel_bf16", "allToAll"),
        ("MoeDistributeCombineAddRmsNorm", "allToAll"),
        ("GroupedMatMulAlltoAllv", "allToAll"),
        ("QuantMatmulAllReduce", "allReduce"),
    ] {
        assert_eq!(collective(name).map(|found| found.name()), Some(expected), "{name}");
    }
}

#[test]
fn work_within_one_device_is_not() {
    for name in [
        "void softmax<WarpAllReduce<float>>(ncclComm*)",
        "void deep_ep::layout::get_dispatch_layout<256>(int)",
        "small_reduce_kernel",
        "step_combine",
        "BroadcastTo",
        "ScatterReduce",
        "MoeInitRouting",
    ] {
        assert_eq!(collective(name), None, "{name}");
    }
}

#[test]
fn precisions_have_one_spelling() {
    let types = ["c10::BFloat16", "DT_BF16", "FLOAT16", "long int", "Scalar"];
    assert_eq!(types.map(precision), [Some("bf16"), Some("bf16"), Some("fp16"), Some("int64"), None]);
    let kernels = ["HHS_BH", "SB_MT64", "I8II_BH", "B8HS_BH"].map(|types| format!("Cijk_Alik_Bljk_{types}"));
    assert_eq!(kernels.map(|name| precision_of_kernel(&name)), [Some("fp16"), Some("fp32"), Some("int8"), None]);
}
