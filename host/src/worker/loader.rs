//! Opens a plugin's library and calls it. Only a worker does this.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;

use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::Trains;
use wmk_conformance::Layout;
use wmk_plugin_api::abi::{self, EntryPoint, HostTable, LayoutPoint};
use wmk_plugin_api::{Capture, Envelope, Request, Transport};

use super::{breach, decode, intake};
use crate::system::logging;

/// A plugin's library. It is never unloaded, since vendors' threads may outlive a call.
pub struct Loaded {
    call: unsafe extern "C" fn(*const u8, usize, *const HostTable),
}

impl Loaded {
    pub fn open(path: &Path) -> Result<Self> {
        match Self::inspect(path)? {
            (_, Layout::Differs(why)) => Err(refusal(path, &why)),
            (plugin, _) => Ok(plugin),
        }
    }

    /// Opens the library whatever its layout. It must not be called if that differs.
    pub(super) fn inspect(path: &Path) -> Result<(Self, Layout)> {
        let _span = tracing::info_span!("load plugin").entered();
        let refuse = |why: String| refusal(path, &why);
        let library = wmk_library::load(path).map_err(|reason| refuse(without_path(&reason)))?;

        // SAFETY: the ABI fixes this symbol's type.
        let entry = unsafe { library.get::<EntryPoint>(abi::ENTRY_SYMBOL) }
            .map_err(|_| refuse(format!("it does not export `{}`", abi::ENTRY_SYMBOL)))?;
        // SAFETY: the entry point takes nothing, and returns null or a table that lives as long as the library.
        let table = unsafe { entry().as_ref() }.ok_or_else(|| refuse("its entry point returned null".to_owned()))?;
        if table.abi != abi::ABI_VERSION {
            return Err(refuse(format!("it has ABI {}, and this wmk has ABI {}", table.abi, abi::ABI_VERSION)));
        }

        // SAFETY: the ABI fixes this symbol's type. It returns null or a static layout.
        let layout = unsafe { library.get::<LayoutPoint>(abi::LAYOUT_SYMBOL).ok().and_then(|point| point().as_ref()) };
        let compare =
            |theirs| abi_stable::abi_stability::check_layout_compatibility(abi::layout(), theirs).into_result();
        let layout = match layout.map(compare) {
            None => Layout::Absent,
            Some(Ok(())) => Layout::Matches,
            Some(Err(mismatch)) => {
                tracing::info!("{mismatch}");
                Layout::Differs("its table's layout differs from this wmk's (-v shows how); rebuild it".to_owned())
            }
        };
        table.call.map(|call| (Self { call }, layout)).ok_or_else(|| refuse("its table has no `call`".to_owned()))
    }

    /// Sends a request that gives no profile.
    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.ask_for_captures(request, |_, _| ())
    }

    pub fn ask_for_captures<T: DeserializeOwned>(
        &self,
        request: Request,
        each: impl FnMut(Capture, Trains),
    ) -> Result<T> {
        let json = serde_json::to_vec(&Envelope::new(request, logging::verbosity().level))
            .map_err(|error| Error::usage(format!("cannot pass the request to the plugin: {error}")))?;
        let outcome = intake::collect(|transport| self.send(&json, transport), each);
        decode(outcome.map_err(breach)??)
    }

    /// Sends any bytes as a request, and gives `transport` whatever comes back.
    pub fn send(&self, request: &[u8], mut transport: &mut dyn Transport) {
        let host = HostTable { context: (&raw mut transport).cast(), send: on_message, send_batch: on_batch };
        // SAFETY: the request and the table outlive the call, as the ABI asks. Faults in the plugin's own code end
        // this worker and no more.
        unsafe { (self.call)(request.as_ptr(), request.len(), &host) }
    }
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::unavailable(format!("{} is not a usable plugin: {why}", path.display()))
}

/// The system loader's reason repeats the path.
fn without_path(reason: &str) -> String {
    reason.split_once(".so: ").map_or(reason, |(_, rest)| rest).to_owned()
}

/// # Safety
/// `context` is the one that [`Loaded::send`] made, and `bytes` is null or has `length` readable bytes.
unsafe fn borrow<'a>(context: *mut c_void, bytes: *const u8, length: usize) -> (&'a mut dyn Transport, &'a [u8]) {
    // SAFETY: the caller's promise; the ABI lets only one thread at a time use the context.
    unsafe {
        let bytes = if bytes.is_null() { &[] } else { std::slice::from_raw_parts(bytes, length) };
        (&mut **context.cast::<&mut dyn Transport>(), bytes)
    }
}

unsafe extern "C" fn on_message(context: *mut c_void, json: *const u8, length: usize) {
    // SAFETY: the ABI has the plugin pass our context back, with bytes that it lends for this call.
    let (transport, json) = unsafe { borrow(context, json, length) };
    transport.message(json);
}

unsafe extern "C" fn on_batch(context: *mut c_void, kind: u32, record_size: u32, records: *const u8, length: usize) {
    // SAFETY: as for a message.
    let (transport, records) = unsafe { borrow(context, records, length) };
    transport.batch(kind, record_size, records);
}
