//! The calls of ONNX Runtime's C API that `ort` doesn't wrap.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::{AsPointer, sys};
use wmk_library::Library;

use crate::{AssignedNode, Partition};

/// A subgraph or node of an assignment, which only the runtime can look into.
type Handle = *const c_void;
type GetText = unsafe extern "system" fn(Handle, *mut *const c_char) -> sys::OrtStatusPtr;
type GetList = unsafe extern "system" fn(Handle, *mut *const Handle, *mut usize) -> sys::OrtStatusPtr;

/// The part of the API's table that reports assignments, from version 1.24 on. `ort` can't offer it without
/// refusing the older runtimes that AMD's SDK ships. The table only ever grows at its end.
#[repr(C)]
pub(crate) struct AssignmentApi {
    earlier_functions: [usize; 407],
    session_subgraphs: GetList,
    subgraph_provider: GetText,
    subgraph_nodes: GetList,
    node_name: GetText,
    node_domain: GetText,
    node_type: GetText,
}

const ASSIGNMENT_API_VERSION: u32 = 24;

/// The library's version and, if it has them, its assignment calls; or `None` if it is not ONNX Runtime.
pub(crate) fn inspect(library: &'static Library) -> Option<(String, Option<&'static AssignmentApi>)> {
    // SAFETY: this is the symbol's signature in every release, and its tables and text last as long as the library.
    unsafe {
        let entry = library.get::<unsafe extern "system" fn() -> *const sys::OrtApiBase>(b"OrtGetApiBase").ok()?;
        let base = entry().as_ref()?;
        let version = text((base.GetVersionString)());
        // Asking for a later table than it has would make the runtime print a complaint.
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        let table = (minor >= Some(ASSIGNMENT_API_VERSION)).then(|| (base.GetApi)(ASSIGNMENT_API_VERSION));
        Some((version, table.and_then(|table| table.cast::<AssignmentApi>().as_ref())))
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

/// Whether the runtime lists any device. Version 1.22 lists none on Linux, and `ort` mishandles that empty list.
pub(crate) fn lists_devices(environment: &Environment) -> bool {
    let (mut devices, mut count) = (ptr::null(), 0);
    // SAFETY: the call only fills in the two variables.
    unsafe { check((ort::api().GetEpDevices)(environment.ptr().cast_mut(), &mut devices, &mut count)) }.is_ok()
        && count > 0
}

/// Makes the CPU allocate each tensor by itself, and not from an arena.
pub(crate) fn disable_memory_arena(builder: &mut SessionBuilder) -> ort::Result<()> {
    // SAFETY: the options are alive, and borrowed exclusively.
    unsafe { check((ort::api().DisableCpuMemArena)(builder.ptr_mut())) }
}

/// Appends a provider that is compiled into the library.
pub(crate) fn append_built_in<'a>(
    builder: &mut SessionBuilder,
    name: &str,
    options: impl Iterator<Item = (&'a String, &'a String)>,
) -> ort::Result<()> {
    let c_name = CString::new(name)?;
    let options = options.map(|(key, value)| Ok((CString::new(&**key)?, CString::new(&**value)?)));
    let options = options.collect::<ort::Result<Vec<_>>>()?;
    let (keys, values): (Vec<_>, Vec<_>) = options.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
    let (api, session) = (ort::api(), builder.ptr_mut());
    // SAFETY: both arrays have the stated length, the strings outlive the calls, and each set of options is released
    // once, after the session has copied it.
    unsafe {
        // NVIDIA's two older providers are the only ones that the general call doesn't know.
        match name {
            "CUDAExecutionProvider" => {
                let mut own = ptr::null_mut();
                check((api.CreateCUDAProviderOptions)(&mut own))?;
                let appended = check((api.UpdateCUDAProviderOptions)(own, keys.as_ptr(), values.as_ptr(), keys.len()))
                    .and_then(|()| check((api.SessionOptionsAppendExecutionProvider_CUDA_V2)(session, own)));
                (api.ReleaseCUDAProviderOptions)(own);
                appended
            }
            "TensorrtExecutionProvider" => {
                let mut own = ptr::null_mut();
                check((api.CreateTensorRTProviderOptions)(&mut own))?;
                let appended =
                    check((api.UpdateTensorRTProviderOptions)(own, keys.as_ptr(), values.as_ptr(), keys.len()))
                        .and_then(|()| check((api.SessionOptionsAppendExecutionProvider_TensorRT_V2)(session, own)));
                (api.ReleaseTensorRTProviderOptions)(own);
                appended
            }
            _ => {
                let append = api.SessionOptionsAppendExecutionProvider;
                check(append(session, c_name.as_ptr(), keys.as_ptr(), values.as_ptr(), keys.len()))
            }
        }
    }
}

/// Which provider took which nodes. The session must have been told to record that.
pub(crate) fn partitions(api: &AssignmentApi, session: &Session) -> ort::Result<Vec<Partition>> {
    let (mut subgraphs, mut count) = (ptr::null(), 0);
    let mut partitions = Vec::new();
    // SAFETY: every array and string belongs to the session, which is borrowed until they have been copied.
    unsafe {
        check((api.session_subgraphs)(session.ptr().cast(), &mut subgraphs, &mut count))?;
        for &subgraph in items(subgraphs, count) {
            let (mut provider, mut assigned, mut count) = (ptr::null(), ptr::null(), 0);
            check((api.subgraph_provider)(subgraph, &mut provider))?;
            check((api.subgraph_nodes)(subgraph, &mut assigned, &mut count))?;
            let mut nodes = Vec::new();
            for &node in items(assigned, count) {
                let (mut name, mut op_type) = (ptr::null(), ptr::null());
                check((api.node_name)(node, &mut name))?;
                check((api.node_type)(node, &mut op_type))?;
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
