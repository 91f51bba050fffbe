//! The safe owner of an infer request. Errors are OpenVINO's words, for the caller to put in context.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use wmk_plugin_api::ElementType;

use super::api::{self, List, copy_text};
use super::objects::{Owned, Result};
use crate::layer::{Layer, LayerStatus};

pub struct Request {
    owned: Owned,
    is_running: bool,
}

/// One row of a request's profiling info.
pub struct Counter {
    pub layer: Layer,
    pub real_us: i64,
    pub cpu_us: i64,
}

/// An input or output, by its index.
#[derive(Clone, Copy)]
pub enum Port {
    Input(usize),
    Output(usize),
}

impl Request {
    pub(super) fn new(owned: Owned) -> Self {
        Self { owned, is_running: false }
    }

    pub fn infer(&mut self) -> Result<()> {
        // SAFETY: the request is alive, and owns its tensors.
        self.owned.api.check(unsafe { (self.owned.api.ov_infer_request_infer)(self.owned.object) })
    }

    /// Starts an inference on one of OpenVINO's threads.
    pub fn start(&mut self) -> Result<()> {
        // SAFETY: the request is alive and owns its tensors, and freeing it waits for the inference.
        self.owned.api.check(unsafe { (self.owned.api.ov_infer_request_start_async)(self.owned.object) })?;
        self.is_running = true;
        Ok(())
    }

    /// Waits for the inference that was started, if there is one.
    pub fn wait(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_running) {
            return Ok(());
        }
        // SAFETY: the request is alive.
        self.owned.api.check(unsafe { (self.owned.api.ov_infer_request_wait)(self.owned.object) })
    }

    pub fn counters(&self) -> Result<Vec<Counter>> {
        let Owned { api, object, .. } = self.owned;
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
        port: Port,
        visit: impl FnOnce(ElementType, Vec<u64>, &mut [u8]) -> T,
    ) -> Result<T> {
        self.wait()?;
        let Owned { api, object, .. } = self.owned;
        let (get_tensor, index) = match port {
            Port::Input(index) => (api.ov_infer_request_get_input_tensor_by_index, index),
            Port::Output(index) => (api.ov_infer_request_get_output_tensor_by_index, index),
        };
        // SAFETY: the request is alive, and OpenVINO checks the index.
        let get = |out| unsafe { get_tensor(object, index, out) };
        let tensor = Owned::new(api, api.ov_tensor_free, get)?;
        let (mut code, mut size, mut data, mut shape) = (0, 0, null_mut(), api::Shape::default());
        // SAFETY: the tensor is alive. The shape has `rank` dimensions until it is freed, and the data has `size`
        // bytes that no inference touches, since none is running and the request is borrowed.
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
