//! The calls of ONNX Runtime's C API that `ort` doesn't wrap.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use libloading::Library;
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::{AsPointer, sys};

use crate::{AssignedNode, Partition};

/// The library's version, or `None` if it is not ONNX Runtime.
pub(crate) fn version(library: &Library) -> Option<String> {
    // SAFETY: this is the symbol's signature in every release, and the table and its text are static.
    unsafe {
        let entry = library.get::<unsafe extern "system" fn() -> *const sys::OrtApiBase>(b"OrtGetApiBase").ok()?;
        Some(text((entry().as_ref()?.GetVersionString)()))
    }
}

/// The providers that are compiled into the library.
pub(crate) fn built_in_providers() -> ort::Result<Vec<String>> {
    let (api, mut names, mut count) = (ort::api(), ptr::null_mut(), 0);
    // SAFETY: the call fills in an array of `count` strings, which is copied before it is released.
    unsafe {
        check((api.GetAvailableProviders)(&mut names, &mut count))?;
        let providers = items(names, count.try_into().unwrap_or(0)).iter().map(|&name| text(name)).collect();
        check((api.ReleaseAvailableProviders)(names, count))?;
        Ok(providers)
    }
}

/// Appends a compiled-in provider by its short name, such as `VitisAI`.
pub(crate) fn append_built_in<'a>(
    builder: &mut SessionBuilder,
    name: &str,
    options: impl Iterator<Item = (&'a String, &'a String)>,
) -> ort::Result<()> {
    let name = CString::new(name)?;
    let options = options.map(|(key, value)| Ok((CString::new(&**key)?, CString::new(&**value)?)));
    let options = options.collect::<ort::Result<Vec<_>>>()?;
    let (keys, values): (Vec<_>, Vec<_>) = options.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
    let append = ort::api().SessionOptionsAppendExecutionProvider;
    // SAFETY: both arrays have the stated length, and the strings outlive the call.
    unsafe { check(append(builder.ptr_mut(), name.as_ptr(), keys.as_ptr(), values.as_ptr(), keys.len())) }
}

/// Which provider took which nodes. The session must have been told to record that.
pub(crate) fn partitions(session: &Session) -> ort::Result<Vec<Partition>> {
    let (api, mut subgraphs, mut count) = (ort::api(), ptr::null(), 0);
    let mut partitions = Vec::new();
    // SAFETY: every array and string belongs to the session, which is borrowed until they have been copied.
    unsafe {
        check((api.Session_GetEpGraphAssignmentInfo)(session.ptr(), &mut subgraphs, &mut count))?;
        for &subgraph in items(subgraphs, count) {
            let (mut provider, mut assigned, mut count) = (ptr::null(), ptr::null(), 0);
            check((api.EpAssignedSubgraph_GetEpName)(subgraph, &mut provider))?;
            check((api.EpAssignedSubgraph_GetNodes)(subgraph, &mut assigned, &mut count))?;
            let mut nodes = Vec::new();
            for &node in items(assigned, count) {
                let (mut name, mut op_type) = (ptr::null(), ptr::null());
                check((api.EpAssignedNode_GetName)(node, &mut name))?;
                check((api.EpAssignedNode_GetOperatorType)(node, &mut op_type))?;
                nodes.push(AssignedNode { name: text(name), op_type: text(op_type) });
            }
            partitions.push(Partition { provider: text(provider), nodes });
        }
    }
    Ok(partitions)
}

/// # Safety
/// `status` must be fresh from a call of the API.
pub(crate) unsafe fn check(status: sys::OrtStatusPtr) -> ort::Result<()> {
    // SAFETY: as the caller promises.
    unsafe { ort::Error::result_from_status(status) }
}

/// # Safety
/// `first` must be null, or point to `count` items that live for `'a`.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// `pointer` must be null, or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}
