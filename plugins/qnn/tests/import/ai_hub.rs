use wmk_plugin_api::{Class, DeviceKind, ErrorKind, FallbackCause};

use super::*;

const JOB: &str = include_str!("../../samples/ai_hub.json");

#[test]
fn a_jobs_layers_have_their_devices_and_the_cpus_are_fallbacks() {
    let capture = one(JOB);
    let (profile, placement) = (&capture.profile, capture.profile.placement.as_ref().unwrap());
    assert_eq!((profile.device.kind, placement.accelerator_nodes), (Some(DeviceKind::Npu), Some(3)));
    let fallbacks: Vec<_> = placement.fallbacks.iter().map(|node| (&*node.name, node.cause)).collect();
    assert_eq!(fallbacks, [("quantize_image", FallbackCause::Boundary), ("/head/TopK", FallbackCause::Unknown)]);
    assert_eq!(operator(&capture, "quantize_image").class, Class::Transfer);
    assert_eq!(operator(&capture, "/stem/Relu").totals, None);
    let latency = profile.latency.as_ref().unwrap();
    assert_eq!((latency.min, latency.p50, latency.count), (Some(410e3), Some(430e3), Some(5)));
}

#[test]
fn a_cut_or_damaged_job_says_what_it_lost_and_one_without_layers_is_empty() {
    let cut = one(&JOB[..JOB.find("/head/Gemm").unwrap()]);
    assert!(cut.profile.health.truncated && cut.profile.operators.len() == 3);
    assert_eq!(one(&JOB.replace(": 90}", ": -90}")).profile.health.skipped, 1);
    assert_eq!(one(&JOB.replace("\"CPU\"", "\"UNSPECIFIED\"")).profile.health.unknown, 2);
    let no_layers = format!("{}\"execution_detail\": []}}", JOB.split("\"execution_detail").next().unwrap());
    assert_eq!(folder(&[no_layers]).unwrap_err().kind, ErrorKind::Empty);
}
