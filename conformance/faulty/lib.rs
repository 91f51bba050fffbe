//! A plugin that passes every check, until `WMK_FAULT` names a way to misbehave.
//!
//! The tests use it to show that each check can fail, and that the host survives. Its device is a stand-in, which
//! runs nothing and writes made-up times. This file has the faults of the ABI and the protocol.
#![allow(unsafe_code)]

mod compiler;
mod plugin;
mod records;
mod stand_in;

use std::ffi::c_void;
use std::io::Write;

use serde_json::{Value, json};
use wmk_plugin_api::abi::{self, HostTable, PluginTable};
use wmk_plugin_api::{Record, Sample, Subject};

static SOUND: PluginTable = wmk_plugin_api::serve::table::<plugin::Faulty>();

/// `WMK_FAULT` may name several, joined by `+`.
fn fault(name: &str) -> bool {
    std::env::var("WMK_FAULT").is_ok_and(|faults| faults.split('+').any(|fault| fault == name))
}

#[unsafe(no_mangle)]
extern "C" fn wmk_plugin_v1() -> *const PluginTable {
    if fault("null-table") {
        return std::ptr::null();
    }
    if fault("abort-on-load") {
        std::process::abort();
    }
    let abi = if fault("wrong-abi") { 2 } else { abi::ABI_VERSION };
    Box::leak(Box::new(PluginTable { abi, call: (!fault("null-call")).then_some(call) }))
}

#[unsafe(no_mangle)]
extern "C" fn wmk_plugin_v1_layout() -> *const c_void {
    let other = <HostTable as abi_stable::StableAbi>::LAYOUT;
    std::ptr::from_ref(if fault("wrong-layout") { other } else { abi::layout() }).cast()
}

struct Host<'a>(&'a HostTable);

impl Host<'_> {
    fn send(&self, json: impl ToString) {
        let json = json.to_string();
        // SAFETY: the table is that of the call under way, and the bytes outlive the send.
        unsafe { (self.0.send)(self.0.context, json.as_ptr(), json.len()) }
    }

    fn batch(&self, kind: u32, record_size: usize, bytes: &[u8]) {
        // SAFETY: as for a message.
        unsafe { (self.0.send_batch)(self.0.context, kind, record_size as u32, bytes.as_ptr(), bytes.len()) }
    }
}

unsafe extern "C" fn call(request: *const u8, length: usize, host: *const HostTable) {
    // SAFETY: the ABI has the host pass `length` readable bytes and a table, which both outlive the call.
    let (json, table) = unsafe { (std::slice::from_raw_parts(request, length), &*host) };
    if !misbehave(&serde_json::from_slice(json).unwrap_or_default(), &Host(table))
        && let Some(sound) = SOUND.call
    {
        // SAFETY: the host's arguments, passed on unchanged.
        unsafe { sound(request, length, host) }
    }
}

/// Returns whether the call is over.
fn misbehave(request: &Value, host: &Host) -> bool {
    let fault = std::env::var("WMK_FAULT").unwrap_or_default();
    // Probing still works, so that `wmk analyze` gets as far as the fault; so do foreign files, to save timeouts.
    let verb = match request["verb"].as_str().unwrap_or_default() {
        "import" if request["format"].is_null() => "forced import",
        verb => verb,
    };
    let mut manifest: Value = serde_json::from_str(plugin::MANIFEST).unwrap_or_default();
    match (&*fault, verb) {
        ("later-major", "describe") => manifest["protocol"] = json!("2.0.0"),
        ("later-minor", "describe") => {
            manifest["protocol"] = json!("1.7.0");
            if let Some(capabilities) = manifest["capabilities"].as_array_mut() {
                capabilities.push(json!("power"));
            }
            manifest["monitors"] = json!([{"name": "power"}]);
        }
        ("no-capabilities", "describe") => manifest["capabilities"] = json!([]),
        ("sensor-outside-tree", "describe") => manifest["sensors"][0]["file"]["name"] = json!("../../etc/hostname"),
        ("sensor-without-unit", "describe") => manifest["sensors"][0]["quantity"] = json!("horsepower"),
        ("no-sensors", "describe") => manifest["sensors"] = json!([]),
        ("bad-name", "describe") => manifest["name"] = json!("../Faulty"),
        ("later-minor", "import") => {
            host.send(json!({"progress": 0.5}));
            host.batch(99, 16, &[7; 32]);
            // Its records have grown, and `discard` keeps them out of the profile.
            let grown = [bytemuck::bytes_of(&Sample::time(Subject::operator(0), 1)), &[7; 8]].concat();
            host.batch(Sample::KIND, grown.len(), &grown);
            host.send(json!({"discard": true, "reason": "an example"}));
            return false;
        }
        _ => return break_the_call(&fault, verb, request, host),
    }
    host.send(json!({"reply": manifest}));
    true
}

fn break_the_call(fault: &str, verb: &str, request: &Value, host: &Host) -> bool {
    match (fault, verb) {
        ("malformed-message", "import") => host.send("{\"reply\":"),
        ("malformed-batch", "import") => host.batch(Sample::KIND, 3, &[0; 7]),
        ("no-reply", "import") => {}
        ("two-replies", "import") => (0..2).for_each(|_| host.send(json!({"reply": {}}))),
        ("exit", "import") => std::process::exit(0),
        // SAFETY: none; the first page is never mapped, and the crash is the point.
        ("segfault", "import") => unsafe { std::ptr::dangling_mut::<u64>().write_volatile(1) },
        ("hang", "import") => loop {
            std::thread::park();
        },
        ("endless-log", "import") => loop {
            host.send(json!({"log": {"level": "warn", "message": "again ".repeat(100)}}));
        },
        ("endless-records", "import") => loop {
            host.batch(Sample::KIND, size_of::<Sample>(), &[0; size_of::<Sample>()]);
        },
        ("endless-profiles", "import") => loop {
            host.send(json!({"profile": {"format": "log", "operators": [{"name": "again"}]}}));
        },
        ("third-profile-invalid" | "fourth-profile-invalid", "import") => {
            let invalid = if fault.starts_with("third") { 2 } else { 3 };
            for index in 0..4 {
                let operator = json!({"name": format!("number {index}"), "parent": (index == invalid).then_some(7)});
                host.send(json!({"profile": {"format": "log", "operators": [operator]}}));
            }
            host.send(json!({"reply": {}}));
        }
        ("endless-console", "import") => loop {
            let _ = std::io::stdout().write_all(&[b'.'; 4096]);
        },
        ("needs-attributes", "import") if request["attributes"] == false => std::process::abort(),
        ("reads-null-outputs-dir", "finish") if request["outputs_dir"].is_null() => std::process::abort(),
        ("no-samples", "samples") | ("accepts-any-verb", "calibrate") => host.send(json!({"reply": {}})),
        ("strict-fields", _) if request.get("added").is_some() => {
            host.send(json!({"error": {"kind": "invalid", "message": "unknown field `added`"}}));
        }
        _ => return false,
    }
    true
}
