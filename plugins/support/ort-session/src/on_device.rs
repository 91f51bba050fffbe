//! Runs whose inputs and outputs stay in the device's memory.
//!
//! Such a run returns once its work is queued, and WebGPU has no call that waits for the queue. So a second, tiny model
//! runs behind it. Reading that model's one number back takes until all before it is done.

use std::ptr;
use std::time::{Duration, Instant};

use ort::AsPointer;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{IoBinding, Session};
use ort::value::Tensor;
use wmk_plugin_api::{Error, Result};

use crate::bindings::check;
use crate::message::cause;
use crate::tensors::Tensors;
use crate::{Runtime, Setup, trial};

pub(crate) struct OnDevice {
    binding: IoBinding,
    fence: Session,
    fence_input: Tensor<f32>,
}

impl OnDevice {
    /// Copies the inputs to the device.
    pub fn new(runtime: &Runtime, setup: &Setup, session: &Session, tensors: &Tensors) -> Result<Self> {
        let failed = |error| Error::failed(format!("cannot keep the tensors on the device: {}", cause(&error)));
        let named = |name: &&str| {
            MemoryInfo::new(AllocationDevice::new(name), 0, AllocatorType::Device, MemoryType::Default).ok()
        };
        let memory = setup.device_memory.iter().find_map(named);
        let memory =
            memory.ok_or_else(|| Error::unsupported(format!("{} keeps no tensors on its device", setup.provider)))?;
        let binding = bind(session, tensors, &memory).map_err(failed)?;
        let fence_input = Tensor::from_array(([1], vec![1.0_f32])).map_err(failed)?;
        let mut plain = setup.clone();
        plain.provider_options.clear();
        let fence = trial::session(runtime, &plain)?;
        Ok(Self { binding, fence, fence_input })
    }

    /// Runs the model once, and times it until the device is done.
    pub fn run(&mut self, session: &mut Session) -> ort::Result<Duration> {
        let started = Instant::now();
        // SAFETY: the binding was made for this session, and both are borrowed exclusively.
        unsafe { check((ort::api().RunWithBinding)(session.ptr().cast_mut(), ptr::null(), self.binding.ptr()))? };
        self.fence.run(ort::inputs![&self.fence_input])?;
        Ok(started.elapsed())
    }
}

fn bind(session: &Session, tensors: &Tensors, memory: &MemoryInfo) -> ort::Result<IoBinding> {
    let mut binding = session.create_binding()?;
    for (name, input) in tensors.inputs() {
        binding.bind_input(name, input)?;
    }
    for output in session.outputs() {
        binding.bind_output_to_device(output.name(), memory)?;
    }
    Ok(binding)
}
