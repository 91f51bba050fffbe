//! The raw pointers of a call.
#![allow(unsafe_code)]

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::{ABI_VERSION, HostTable, PluginTable};
use crate::{Plugin, Transport};

struct HostPointer(*const HostTable);

// SAFETY: the ABI lets any thread use the table, one at a time, and it is only reached through `HOST`'s lock.
unsafe impl Send for HostPointer {}

/// The host of the call under way. It is global so that any of the plugin's threads can log.
static HOST: Mutex<Option<HostPointer>> = Mutex::new(None);

fn host() -> MutexGuard<'static, Option<HostPointer>> {
    HOST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends to the host of the call under way, and to nowhere between calls.
pub(super) struct ToHost;

impl Transport for ToHost {
    fn message(&mut self, json: &[u8]) {
        if let Some(HostPointer(table)) = &*host() {
            // SAFETY: `HOST` is set only while `call` runs, when the table is valid; `json` outlives the send.
            unsafe { ((**table).send)((**table).context, json.as_ptr(), json.len()) }
        }
    }

    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]) {
        if let Some(HostPointer(table)) = &*host() {
            // SAFETY: as for a message.
            unsafe { ((**table).send_batch)((**table).context, kind, record_size, bytes.as_ptr(), bytes.len()) }
        }
    }
}

/// The table that serves `P`.
pub const fn table<P: Plugin>() -> PluginTable {
    PluginTable { abi: ABI_VERSION, call: Some(call::<P>) }
}

unsafe extern "C" fn call<P: Plugin>(request: *const u8, length: usize, table: *const HostTable) {
    // SAFETY: the ABI has the host pass `length` readable bytes that outlive the call.
    let json = unsafe { std::slice::from_raw_parts(request, length) };
    *host() = Some(HostPointer(table));
    let request = super::json::envelope(json)
        .inspect(|envelope| super::log::forward(envelope.log_level))
        .map(|envelope| envelope.request);
    super::answer::<P>(request, &mut ToHost);
    *host() = None;
}
