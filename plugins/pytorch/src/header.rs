//! What a trace says about its machine and its job. `traceName` and `host_name` are private, and are never read.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use wmk_input::Number;
use wmk_plugin_api::{Device, DeviceKind, MemoryUse, Profile};

use crate::recording::Recording;

/// The top-level keys that are read.
pub const KEYS: &[&str] = &["deviceProperties", "distributedInfo", "hip_runtime_version", "cuda_runtime_version"];

type Header = Map<String, Value>;

/// Fills in all of the profile that no event refers to.
pub fn describe(header: &Header, recording: &Recording, profile: &mut Profile) {
    profile.device = match recording.device.is_empty() {
        true => Device::new(DeviceKind::Cpu, None),
        false => Device::new(DeviceKind::Gpu, gpu_name(header, recording)),
    };
    let job = header.get("distributedInfo").unwrap_or(&Value::Null);
    if count(&job["world_size"]) != Some(1) {
        profile.rank = count(&job["rank"]).and_then(|rank| rank.try_into().ok());
        profile.name = profile.rank.map(|rank| format!("rank {rank}"));
    }
    // HIP 6.4.43483 is written as 60443483, and CUDA 12.4 as 12040.
    let number = |key| header.get(key).and_then(count);
    let versions = [
        ("HIP", number("hip_runtime_version").map(|it| format!("{}.{}", it / 10_000_000, it / 100_000 % 100))),
        ("CUDA", number("cuda_runtime_version").map(|it| format!("{}.{}", it / 1000, it / 10 % 100))),
        ("NCCL", job["nccl_version"].as_str().map(str::to_owned)),
    ];
    profile.versions.extend(versions.into_iter().filter_map(|(name, version)| Some((name.to_owned(), version?))));
    profile.memory = recording.memory.iter().map(memory_use).collect();
    profile.health.unknown = recording.unknown;
}

/// A script that saved the trace again may have written 3 as `3.0` or `"3"`.
fn count(value: &Value) -> Option<u64> {
    Number::parse(value.to_string().trim_matches('"'))?.to_u64()
}

pub fn lists_gpus(header: &Header) -> bool {
    gpus(header).next().is_some()
}

fn gpus(header: &Header) -> impl Iterator<Item = &Value> {
    header.get("deviceProperties").and_then(Value::as_array).into_iter().flatten()
}

/// The product that ran the kernels. ROCm numbers devices differently in events and in the header, so where no id
/// matches, all of the machine's GPUs are named.
fn gpu_name(header: &Header, recording: &Recording) -> Option<String> {
    let used: BTreeSet<u64> = recording.streams.values.iter().filter_map(|stream| stream.device.parse().ok()).collect();
    let is_used = |gpu: &Value| count(&gpu["id"]).is_some_and(|id| used.contains(&id));
    let any_matches = gpus(header).any(is_used);
    let names: BTreeSet<&str> =
        gpus(header).filter(|gpu| !any_matches || is_used(gpu)).filter_map(|gpu| gpu["name"].as_str()).collect();
    Some(Vec::from_iter(names).join(", ")).filter(|name| !name.is_empty())
}

fn memory_use((&(is_cpu, id), &bytes): (&(bool, u64), &[u64; 2])) -> MemoryUse {
    let device = if is_cpu { "CPU".to_owned() } else { format!("GPU {id}") };
    let pools = ["allocated", "reserved"].map(str::to_owned).into_iter().zip(bytes);
    MemoryUse::new(device, pools.filter(|&(_, bytes)| bytes > 0).collect())
}
