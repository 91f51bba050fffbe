//! Safe owners of OpenVINO's objects. Errors are OpenVINO's words, for the caller to put in context.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::Path;
use std::ptr::{null, null_mut};

use wmk_plugin_api::{ElementType, Error, ModelInput, Tensor};

use super::api::{self, Api, Dimension, List, Object, PartialShape, Status, copy_text};
use super::request::Request;

pub type Result<T> = std::result::Result<T, String>;

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| format!("`{}` holds a zero byte", text.escape_default()))
}

/// An object that is alive until dropped. Each keeps alive what it was made from, so they drop in any order.
pub(super) struct Owned {
    pub api: &'static Api,
    pub object: Object,
    free: unsafe extern "C" fn(Object),
}

impl Owned {
    pub fn new(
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

    /// One of the names of this port, or nothing if it has none.
    fn port_name(&self) -> String {
        // SAFETY: the port is alive.
        self.text(|out| unsafe { (self.api.ov_port_get_any_name)(self.object, out) }).unwrap_or_default()
    }

    fn port_type(&self) -> Result<ElementType> {
        let mut code = 0;
        // SAFETY: the port is alive.
        self.api.check(unsafe { (self.api.ov_port_get_element_type)(self.object, &raw mut code) })?;
        Ok(api::element_type(code))
    }

    fn port_shape(&self) -> Result<Option<Vec<Option<u64>>>> {
        let mut shape = PartialShape { rank: [0; 2], dims: null() };
        let fixed = |[least, greatest]: Dimension| u64::try_from(least).ok().filter(|_| least == greatest);
        // SAFETY: the port is alive. A shape of fixed rank has that many dimensions until it is freed.
        unsafe {
            self.api.check((self.api.ov_port_get_partial_shape)(self.object, &raw mut shape))?;
            let dims = fixed(shape.rank)
                .map(|rank| (0..rank as usize).map(|axis| fixed(shape.dims.add(axis).read())).collect());
            (self.api.ov_partial_shape_free)(&raw mut shape);
            Ok(dims)
        }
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

    pub fn inputs(&self) -> Result<Vec<ModelInput>> {
        let Owned { api, object, .. } = self.0;
        let mut count = 0;
        // SAFETY: the model is alive.
        api.check(unsafe { (api.ov_model_inputs_size)(object, &raw mut count) })?;
        let describe = |index| {
            // SAFETY: the model is alive, and has an input at this index.
            let get = |out| unsafe { (api.ov_model_const_input_by_index)(object, index, out) };
            let port = Owned::new(api, api.ov_output_const_port_free, get)?;
            let mut input = ModelInput::default();
            input.name = port.port_name();
            input.element_type = port.port_type()?;
            input.shape = port.port_shape()?;
            Ok(input)
        };
        (0..count).map(describe).collect()
    }

    /// The name under which [`Self::inputs`] lists the input that has `name` among its names.
    pub fn input_name(&self, name: &str) -> Option<String> {
        let (Owned { api, object, .. }, name) = (&self.0, c_string(name).ok()?);
        // SAFETY: the model and the name are alive.
        let get = |out| unsafe { (api.ov_model_const_input_by_name)(*object, name.as_ptr(), out) };
        Some(Owned::new(api, api.ov_output_const_port_free, get).ok()?.port_name())
    }

    /// Takes a tensor for each input. All are fixed in one step, since shapes that must agree may not do so half-way.
    pub fn reshape(&mut self, inputs: &[&Tensor]) -> Result<()> {
        // The C API takes rank 0 for an unknown rank, and a scalar has nothing to fix.
        let (indices, dims): (Vec<usize>, Vec<Vec<Dimension>>) = (0..)
            .zip(inputs)
            .filter(|(_, input)| !input.shape.is_empty())
            .map(|(index, input)| (index, input.shape.iter().map(|size| [size.cast_signed(); 2]).collect()))
            .unzip();
        let shapes: Vec<_> =
            dims.iter().map(|dims| PartialShape { rank: [dims.len() as i64; 2], dims: dims.as_ptr() }).collect();
        if shapes.is_empty() {
            return Ok(());
        }
        let Owned { api, object, .. } = self.0;
        // SAFETY: both arrays have the length given, and they and all that they point to outlive the call.
        api.check(unsafe {
            (api.ov_model_reshape_by_port_indexes)(object, indices.as_ptr(), shapes.as_ptr(), shapes.len())
        })
    }
}

pub struct Compiled(Owned);

impl Compiled {
    pub fn property(&self, key: &str) -> Result<String> {
        let (Owned { api, object, .. }, key) = (&self.0, c_string(key)?);
        // SAFETY: the model and the key are alive.
        self.0.text(|out| unsafe { (api.ov_compiled_model_get_property)(*object, key.as_ptr(), out) })
    }

    /// Saves the compiled model as a blob.
    pub fn export(&self, path: &Path) -> Result<()> {
        let (Owned { api, object, .. }, path) = (&self.0, c_string(&path.to_string_lossy())?);
        // SAFETY: the model and the path are alive.
        api.check(unsafe { (api.ov_compiled_model_export_model)(*object, path.as_ptr()) })
    }

    /// One name of each output, which may be empty, and its type in the model.
    pub fn outputs(&self) -> Result<Vec<(String, ElementType)>> {
        let Owned { api, object, .. } = self.0;
        let mut count = 0;
        // SAFETY: the model is alive.
        api.check(unsafe { (api.ov_compiled_model_outputs_size)(object, &raw mut count) })?;
        let describe = |index| {
            // SAFETY: the model is alive, and has an output at this index.
            let get = |out| unsafe { (api.ov_compiled_model_output_by_index)(object, index, out) };
            let port = Owned::new(api, api.ov_output_const_port_free, get)?;
            Ok((port.port_name(), port.port_type()?))
        };
        (0..count).map(describe).collect()
    }

    pub fn request(&self) -> Result<Request> {
        let Owned { api, object, .. } = self.0;
        // SAFETY: the model is alive.
        let create = |out| unsafe { (api.ov_compiled_model_create_infer_request)(object, out) };
        Owned::new(api, api.ov_infer_request_free, create).map(Request::new)
    }
}
