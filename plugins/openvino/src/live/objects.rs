//! Safe owners of OpenVINO's objects. Errors are OpenVINO's words, for the caller to put in context.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::Path;
use std::ptr::{null, null_mut};

use wmk_plugin_api::{ElementType, Error, Tensor};

use super::api::{self, Api, Dimension, List, Object, PartialShape, Status, copy_text};
use crate::layer::{Layer, LayerStatus};

type Result<T> = std::result::Result<T, String>;

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| format!("`{}` holds a zero byte", text.escape_default()))
}

/// An object that is alive until dropped. Each keeps alive what it was made from, so they drop in any order.
struct Owned {
    api: &'static Api,
    object: Object,
    free: unsafe extern "C" fn(Object),
}

impl Owned {
    fn new(
        api: &'static Api,
        free: unsafe extern "C" fn(Object),
        make: impl FnOnce(*mut Object) -> Status,
    ) -> Result<Self> {
        let mut object = null_mut();
        api.check(make(&raw mut object))?;
        Ok(Self { api, object, free })
    }

    /// Calls a function that hands over a string.
    fn text(&self, get: impl FnOnce(*mut *const std::ffi::c_char) -> Status) -> Result<String> {
        let mut text = null();
        self.api.check(get(&raw mut text))?;
        // SAFETY: the call succeeded, so the string is ours.
        Ok(unsafe { self.api.take_text(text) })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `free` belongs to the object's type, and nothing else frees it.
        unsafe { (self.free)(self.object) }
    }
}

pub struct Core {
    owned: Owned,
    pub version: String,
}

impl Core {
    pub fn load(root: &Path) -> wmk_plugin_api::Result<Self> {
        let api = Api::load(root)?;
        let cannot_start = |cause| Error::unavailable(format!("OpenVINO cannot start: {cause}"));
        let mut found = api::Version::default();
        // SAFETY: OpenVINO fills the struct, whose string is copied before it is freed.
        let version = unsafe {
            api.check((api.ov_get_openvino_version)(&raw mut found)).map_err(cannot_start)?;
            let version = copy_text(found.build);
            (api.ov_version_free)(&raw mut found);
            version
        };
        let mut numbers = version.split('.').map(str::parse::<u32>);
        if let (Some(Ok(year)), Some(Ok(release))) = (numbers.next(), numbers.next())
            && (year, release) < (2025, 1)
        {
            return Err(api::too_old(&format!("found {version}")));
        }
        // SAFETY: the only argument is a place for the result.
        let owned = Owned::new(api, api.ov_core_free, |out| unsafe { (api.ov_core_create)(out) });
        Ok(Self { owned: owned.map_err(cannot_start)?, version })
    }

    /// Names such as `CPU`, `GPU.1` and `NPU`. This loads every device's plugin and driver.
    pub fn devices(&self) -> Result<Vec<String>> {
        let Owned { api, object, .. } = self.owned;
        let mut list = List::empty();
        // SAFETY: the core is alive, and the list is read between being filled and freed.
        unsafe {
            api.check((api.ov_core_get_available_devices)(object, &raw mut list))?;
            let names = list.items().iter().map(|&name| copy_text(name)).collect();
            (api.ov_available_devices_free)(&raw mut list);
            Ok(names)
        }
    }

    pub fn property(&self, device: &str, key: &str) -> Result<String> {
        let (Owned { api, object, .. }, device, key) = (&self.owned, c_string(device)?, c_string(key)?);
        // SAFETY: the core and both strings are alive.
        self.owned.text(|out| unsafe { (api.ov_core_get_property)(*object, device.as_ptr(), key.as_ptr(), out) })
    }

    pub fn set_property(&self, device: &str, key: &str, value: &str) -> Result<()> {
        if key == "CACHE_ENCRYPTION_CALLBACKS" {
            return Err("it takes functions, not text".to_owned());
        }
        let Owned { api, object, .. } = self.owned;
        let (device, key, value) = (c_string(device)?, c_string(key)?, c_string(value)?);
        // SAFETY: the function reads one key and one value, which is a string for every key but the one refused above.
        api.check(unsafe { (api.ov_core_set_property)(object, device.as_ptr(), key.as_ptr(), value.as_ptr()) })
    }

    pub fn read_model(&self, path: &Path) -> Result<Model> {
        let (Owned { api, object, .. }, path) = (&self.owned, c_string(&path.to_string_lossy())?);
        // SAFETY: the core and the path are alive; the path of a weights file may be null.
        let read = |out| unsafe { (api.ov_core_read_model)(*object, path.as_ptr(), null(), out) };
        Owned::new(api, api.ov_model_free, read).map(Model)
    }

    pub fn compile(&self, model: &Model, device: &str) -> Result<Compiled> {
        let (Owned { api, object, .. }, device) = (&self.owned, c_string(device)?);
        // SAFETY: the core, model and name are alive, and a count of 0 means that no properties follow.
        let compile = |out| unsafe { (api.ov_core_compile_model)(*object, model.0.object, device.as_ptr(), 0, out) };
        Owned::new(api, api.ov_compiled_model_free, compile).map(Compiled)
    }
}

pub struct Model(Owned);

impl Model {
    pub fn is_dynamic(&self) -> bool {
        // SAFETY: the model is alive.
        unsafe { (self.0.api.ov_model_is_dynamic)(self.0.object) }
    }

    pub fn has_input(&self, name: &str) -> bool {
        let (Owned { api, object, .. }, Ok(name)) = (&self.0, c_string(name)) else { return false };
        // SAFETY: the model and the name are alive.
        let get = |out| unsafe { (api.ov_model_const_input_by_name)(*object, name.as_ptr(), out) };
        Owned::new(api, api.ov_output_const_port_free, get).is_ok()
    }

    /// Fixes all inputs in one step, since shapes that must agree may not do so half-way.
    pub fn reshape(&mut self, inputs: &[&Tensor]) -> Result<()> {
        // The C API takes rank 0 for an unknown rank, and a scalar has nothing to fix.
        let inputs = || inputs.iter().filter(|input| !input.shape.is_empty());
        let names = inputs().map(|input| c_string(&input.name)).collect::<Result<Vec<_>>>()?;
        let dims: Vec<Vec<Dimension>> =
            inputs().map(|input| input.shape.iter().map(|size| [size.cast_signed(); 2]).collect()).collect();
        let shapes: Vec<_> =
            dims.iter().map(|dims| PartialShape { rank: [dims.len() as i64; 2], dims: dims.as_ptr() }).collect();
        let pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        if pointers.is_empty() {
            return Ok(());
        }
        let Owned { api, object, .. } = self.0;
        // SAFETY: both arrays have the length given, and they and all that they point to outlive the call.
        api.check(unsafe { (api.ov_model_reshape)(object, pointers.as_ptr(), shapes.as_ptr(), shapes.len()) })
    }
}

pub struct Compiled(Owned);

impl Compiled {
    pub fn property(&self, key: &str) -> Result<String> {
        let (Owned { api, object, .. }, key) = (&self.0, c_string(key)?);
        // SAFETY: the model and the key are alive.
        self.0.text(|out| unsafe { (api.ov_compiled_model_get_property)(*object, key.as_ptr(), out) })
    }

    pub fn output_names(&self) -> Result<Vec<String>> {
        let Owned { api, object, .. } = self.0;
        let mut count = 0;
        // SAFETY: the model is alive.
        api.check(unsafe { (api.ov_compiled_model_outputs_size)(object, &raw mut count) })?;
        let name = |index| {
            // SAFETY: the model is alive, and has an output at this index.
            let get = |out| unsafe { (api.ov_compiled_model_output_by_index)(object, index, out) };
            let port = Owned::new(api, api.ov_output_const_port_free, get)?;
            // SAFETY: the port is alive.
            port.text(|out| unsafe { (api.ov_port_get_any_name)(port.object, out) })
        };
        (0..count).map(name).collect()
    }

    pub fn request(&self) -> Result<Request> {
        let Owned { api, object, .. } = self.0;
        // SAFETY: the model is alive.
        let create = |out| unsafe { (api.ov_compiled_model_create_infer_request)(object, out) };
        Owned::new(api, api.ov_infer_request_free, create).map(Request)
    }
}

pub struct Request(Owned);

/// One row of a request's profiling info.
pub struct Counter {
    pub layer: Layer,
    pub real_us: i64,
    pub cpu_us: i64,
}

impl Request {
    pub fn infer(&mut self) -> Result<()> {
        // SAFETY: the request is alive, and owns its tensors.
        self.0.api.check(unsafe { (self.0.api.ov_infer_request_infer)(self.0.object) })
    }

    pub fn counters(&self) -> Result<Vec<Counter>> {
        let Owned { api, object, .. } = self.0;
        let mut list = List::empty();
        // SAFETY: the request is alive, and the list and its strings are read between being filled and freed.
        unsafe {
            api.check((api.ov_infer_request_get_profiling_info)(object, &raw mut list))?;
            let counter = |info: &api::ProfilingInfo| Counter {
                layer: Layer {
                    name: copy_text(info.node_name),
                    node_type: copy_text(info.node_type),
                    exec_type: copy_text(info.exec_type),
                    status: LayerStatus::from_code(info.status),
                },
                real_us: info.real_time_us,
                cpu_us: info.cpu_time_us,
            };
            let counters = list.items().iter().map(counter).collect();
            (api.ov_profiling_info_list_free)(&raw mut list);
            Ok(counters)
        }
    }

    /// Lends the request's own tensor, which lies where the device can read it without a further copy.
    pub fn with_tensor<T>(
        &mut self,
        name: &str,
        visit: impl FnOnce(ElementType, Vec<u64>, &mut [u8]) -> T,
    ) -> Result<T> {
        let (Owned { api, object, .. }, name) = (&self.0, c_string(name)?);
        // SAFETY: the request and the name are alive.
        let get = |out| unsafe { (api.ov_infer_request_get_tensor)(*object, name.as_ptr(), out) };
        let tensor = Owned::new(api, api.ov_tensor_free, get)?;
        let (mut code, mut size, mut data, mut shape) = (0, 0, null_mut(), api::Shape::default());
        // SAFETY: the tensor is alive. The shape has `rank` dimensions until it is freed, and the data has `size`
        // bytes that no inference touches while the request is borrowed.
        unsafe {
            api.check((api.ov_tensor_get_element_type)(tensor.object, &raw mut code))?;
            api.check((api.ov_tensor_get_byte_size)(tensor.object, &raw mut size))?;
            api.check((api.ov_tensor_data)(tensor.object, &raw mut data))?;
            match (api.ov_tensor_get_shape)(tensor.object, &raw mut shape) {
                // The C API has no shape of rank 0, so this is how it answers for a scalar.
                api::INVALID_C_PARAM => {}
                status => api.check(status)?,
            }
            let dims =
                (0..shape.rank.max(0) as usize).map(|axis| shape.dims.add(axis).read().cast_unsigned()).collect();
            (api.ov_shape_free)(&raw mut shape);
            let bytes = if data.is_null() { &mut [] } else { std::slice::from_raw_parts_mut(data, size) };
            Ok(visit(api::element_type(code), dims, bytes))
        }
    }
}
