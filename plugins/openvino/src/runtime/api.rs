//! The part of OpenVINO's C API that the plugin calls, as in the headers of 2025.1 to 2026.4.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

use wmk_plugin_api::{ElementType, Error, Result};

/// A core, model, compiled model, request, port or tensor.
pub type Object = *mut c_void;
type Text = *const c_char;
/// 0 is success.
pub type Status = c_int;
/// The C layer's own refusal, which leaves the message of an earlier error in place.
pub const INVALID_C_PARAM: Status = -14;

#[repr(C)]
#[derive(Default)]
pub struct Version {
    pub build: Text,
    description: Text,
}

/// The layout of both the list of devices and the list of counters.
#[repr(C)]
pub struct List<T> {
    items: *const T,
    size: usize,
}

impl<T> List<T> {
    pub fn empty() -> Self {
        Self { items: std::ptr::null(), size: 0 }
    }

    /// # Safety
    /// The list is empty, or OpenVINO filled it and it has not been freed.
    pub unsafe fn items(&self) -> &[T] {
        // SAFETY: by the contract above, a pointer that isn't null leads to `size` items.
        if self.items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.items, self.size) } }
    }
}

#[repr(C)]
pub struct ProfilingInfo {
    pub status: c_int,
    pub real_time_us: i64,
    pub cpu_time_us: i64,
    pub node_name: Text,
    pub exec_type: Text,
    pub node_type: Text,
}

/// The least and the greatest size.
pub type Dimension = [i64; 2];

#[repr(C)]
pub struct PartialShape {
    pub rank: Dimension,
    pub dims: *const Dimension,
}

#[repr(C)]
#[derive(Default)]
pub struct Shape {
    pub rank: i64,
    pub dims: *const i64,
}

macro_rules! functions {
    ($($name:ident: $signature:ty,)*) => {
        pub struct Api {
            $(pub $name: $signature,)*
        }

        impl Api {
            pub fn load(root: &Path) -> Result<&'static Self> {
                let library = super::library::open(root)?;
                Ok(Box::leak(Box::new(Self {$(
                    // SAFETY: the signature is the header's, and the library is never unloaded.
                    $name: *unsafe { library.get::<$signature>(stringify!($name)) }
                        .map_err(|_| too_old(&format!("it lacks `{}`", stringify!($name))))?,
                )*})))
            }
        }
    };
}

functions! {
    ov_get_openvino_version: unsafe extern "C" fn(*mut Version) -> Status,
    ov_version_free: unsafe extern "C" fn(*mut Version),
    ov_get_last_err_msg: unsafe extern "C" fn() -> Text,
    ov_free: unsafe extern "C" fn(Text),
    ov_core_create: unsafe extern "C" fn(*mut Object) -> Status,
    ov_core_free: unsafe extern "C" fn(Object),
    ov_core_get_available_devices: unsafe extern "C" fn(Object, *mut List<Text>) -> Status,
    ov_available_devices_free: unsafe extern "C" fn(*mut List<Text>),
    ov_core_get_property: unsafe extern "C" fn(Object, Text, Text, *mut Text) -> Status,
    ov_core_set_property: unsafe extern "C" fn(Object, Text, ...) -> Status,
    ov_core_read_model: unsafe extern "C" fn(Object, Text, Text, *mut Object) -> Status,
    ov_core_compile_model: unsafe extern "C" fn(Object, Object, Text, usize, *mut Object, ...) -> Status,
    ov_model_free: unsafe extern "C" fn(Object),
    ov_model_is_dynamic: unsafe extern "C" fn(Object) -> bool,
    ov_model_const_input_by_name: unsafe extern "C" fn(Object, Text, *mut Object) -> Status,
    ov_model_inputs_size: unsafe extern "C" fn(Object, *mut usize) -> Status,
    ov_model_const_input_by_index: unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
    ov_model_reshape_by_port_indexes: unsafe extern "C" fn(Object, *const usize, *const PartialShape, usize) -> Status,
    ov_output_const_port_free: unsafe extern "C" fn(Object),
    ov_port_get_any_name: unsafe extern "C" fn(Object, *mut Text) -> Status,
    ov_port_get_element_type: unsafe extern "C" fn(Object, *mut c_int) -> Status,
    ov_port_get_partial_shape: unsafe extern "C" fn(Object, *mut PartialShape) -> Status,
    ov_partial_shape_free: unsafe extern "C" fn(*mut PartialShape),
    ov_compiled_model_export_model: unsafe extern "C" fn(Object, Text) -> Status,
    ov_compiled_model_free: unsafe extern "C" fn(Object),
    ov_compiled_model_get_property: unsafe extern "C" fn(Object, Text, *mut Text) -> Status,
    ov_compiled_model_outputs_size: unsafe extern "C" fn(Object, *mut usize) -> Status,
    ov_compiled_model_output_by_index: unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
    ov_compiled_model_create_infer_request: unsafe extern "C" fn(Object, *mut Object) -> Status,
    ov_infer_request_free: unsafe extern "C" fn(Object),
    ov_infer_request_get_input_tensor_by_index: unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
    ov_infer_request_get_output_tensor_by_index: unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
    ov_infer_request_start_async: unsafe extern "C" fn(Object) -> Status,
    ov_infer_request_wait: unsafe extern "C" fn(Object) -> Status,
    ov_infer_request_infer: unsafe extern "C" fn(Object) -> Status,
    ov_infer_request_get_profiling_info: unsafe extern "C" fn(Object, *mut List<ProfilingInfo>) -> Status,
    ov_profiling_info_list_free: unsafe extern "C" fn(*mut List<ProfilingInfo>),
    ov_tensor_free: unsafe extern "C" fn(Object),
    ov_tensor_get_element_type: unsafe extern "C" fn(Object, *mut c_int) -> Status,
    ov_tensor_get_shape: unsafe extern "C" fn(Object, *mut Shape) -> Status,
    ov_shape_free: unsafe extern "C" fn(*mut Shape) -> Status,
    ov_tensor_get_byte_size: unsafe extern "C" fn(Object, *mut usize) -> Status,
    ov_tensor_data: unsafe extern "C" fn(Object, *mut *mut u8) -> Status,
}

impl Api {
    /// Turns a failed call into OpenVINO's own words.
    pub fn check(&self, status: Status) -> Result<(), String> {
        match status {
            0 => return Ok(()),
            INVALID_C_PARAM => return Err("its C API refuses an argument".to_owned()),
            _ => {}
        }
        // SAFETY: the call takes nothing, and gives null or a string that the caller owns.
        let message = unsafe { self.take_text((self.ov_get_last_err_msg)()) };
        Err(Some(cause_in(&message)).filter(|cause| !cause.is_empty()).unwrap_or_else(|| format!("status {status}")))
    }

    /// # Safety
    /// `text` is null, or a string that OpenVINO handed over to the caller.
    pub unsafe fn take_text(&self, text: Text) -> String {
        // SAFETY: by the contract above; it is freed once, after being copied.
        unsafe {
            let copy = copy_text(text);
            (self.ov_free)(text);
            copy
        }
    }
}

/// # Safety
/// `text` is null, or a live string that ends in a zero byte.
pub unsafe fn copy_text(text: Text) -> String {
    // SAFETY: by the contract above.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

pub fn too_old(evidence: &str) -> Error {
    Error::unavailable(format!(
        "wmk needs OpenVINO 2025.1 or later, but {evidence}\nUnset WMK_OPENVINO and INTEL_OPENVINO_DIR to use the pinned \
         runtime."
    ))
}

/// The numbering changed in 2025.1.
pub fn element_type(code: c_int) -> ElementType {
    match code {
        1 => ElementType::Bool,
        2 => ElementType::Bf16,
        3 => ElementType::F16,
        4 => ElementType::F32,
        5 => ElementType::F64,
        7 => ElementType::I8,
        8 => ElementType::I16,
        9 => ElementType::I32,
        10 => ElementType::I64,
        16 => ElementType::U8,
        17 => ElementType::U16,
        18 => ElementType::U32,
        19 => ElementType::U64,
        _ => ElementType::Unknown,
    }
}

/// An error has a line for each source file that passed it on, and the cause below those.
fn cause_in(message: &str) -> String {
    let is_location =
        |line: &&str| line.ends_with(':') && (line.starts_with("Exception from") || line.starts_with("Check '"));
    let lines = message.lines().map(str::trim).filter(|line| !line.is_empty() && !is_location(line));
    // A location may also end a line that has something to say.
    let lines: Vec<_> = lines.map(|line| line.split_once(" Exception from ").map_or(line, |(said, _)| said)).collect();
    lines[lines.len().saturating_sub(4)..].join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_its_cause_and_loses_its_source_locations() {
        let message = "Exception from src/core.cpp:1:\nCheck 'ok' failed at src/config.cpp:2:\nWrong value\n\n";
        assert_eq!(super::cause_in(message), "Wrong value");
        assert_eq!(super::cause_in("Bad option: Exception from a.hpp:3:\nWrong value"), "Bad option: Wrong value");
    }
}
