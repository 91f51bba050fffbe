//! Inputs and outputs, held in the form that the C API takes so that a timed run does nothing else.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;
use std::ptr;
use std::time::{Duration, Instant};

use ort::AsPointer;
use ort::memory::Allocator;
use ort::session::Session;
use ort::value::{DynTensor, TensorElementType};
use wmk_plugin_api::{ElementType, Error, Result, Tensor};

use crate::bindings::check;
use crate::output_files::OutputFiles;
use crate::value::{OwnedValue, Value};

pub(crate) const ELEMENT_TYPES: [(ElementType, TensorElementType); 13] = [
    (ElementType::F32, TensorElementType::Float32),
    (ElementType::F16, TensorElementType::Float16),
    (ElementType::Bf16, TensorElementType::Bfloat16),
    (ElementType::F64, TensorElementType::Float64),
    (ElementType::I8, TensorElementType::Int8),
    (ElementType::I16, TensorElementType::Int16),
    (ElementType::I32, TensorElementType::Int32),
    (ElementType::I64, TensorElementType::Int64),
    (ElementType::U8, TensorElementType::Uint8),
    (ElementType::U16, TensorElementType::Uint16),
    (ElementType::U32, TensorElementType::Uint32),
    (ElementType::U64, TensorElementType::Uint64),
    (ElementType::Bool, TensorElementType::Bool),
];

/// The inputs of every run, and the outputs of the last.
pub(crate) struct Tensors {
    input_names: Vec<CString>,
    inputs: Vec<DynTensor>,
    output_names: Vec<CString>,
    /// For each output, the position of the input whose buffer it is written into.
    shared: Vec<Option<usize>>,
    /// `None` for an output that lies in an input's buffer.
    outputs: Vec<Option<OwnedValue>>,
}

impl Tensors {
    /// `shared_buffers` is [`Open::shared_buffers`](wmk_plugin_api::Open::shared_buffers).
    pub fn new(session: &Session, inputs: &[Tensor], shared_buffers: &BTreeMap<String, String>) -> Result<Self> {
        let outputs = session.outputs();
        let mut shared = vec![None; outputs.len()];
        for (output, input) in shared_buffers {
            let positions =
                outputs.iter().position(|it| it.name() == output).zip(inputs.iter().position(|it| it.name == *input));
            let (output, input) = positions.ok_or_else(|| {
                Error::invalid(format!("the model has no output `{output}` and input `{input}` to share a buffer"))
            })?;
            shared[output] = Some(input);
        }
        let name = |name: &str| CString::new(name).map_err(|_| Error::invalid(format!("{name:?} holds a zero byte")));
        Ok(Self {
            input_names: inputs.iter().map(|input| name(&input.name)).collect::<Result<_>>()?,
            inputs: inputs.iter().map(read).collect::<Result<_>>()?,
            output_names: outputs.iter().map(|output| name(output.name())).collect::<Result<_>>()?,
            shared,
            outputs: Vec::new(),
        })
    }

    pub fn inputs(&self) -> impl Iterator<Item = (String, &DynTensor)> {
        self.input_names.iter().map(|name| name.to_string_lossy().into_owned()).zip(&self.inputs)
    }

    /// Replaces the values of these inputs.
    pub fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        // An output may be an input that was passed straight through.
        self.outputs.clear();
        for input in inputs {
            let position = self.input_names.iter().position(|name| name.as_bytes() == input.name.as_bytes());
            let position =
                position.ok_or_else(|| Error::invalid(format!("the model has no input `{}`", input.name)))?;
            self.inputs[position] = read(input)?;
        }
        Ok(())
    }

    /// Runs the model once, and times the runtime's call.
    pub fn run(&mut self, session: &mut Session) -> ort::Result<Duration> {
        self.outputs.clear();
        let input_names: Vec<_> = self.input_names.iter().map(|name| name.as_ptr()).collect();
        let inputs: Vec<_> = self.inputs.iter().map(AsPointer::ptr).collect();
        let output_names: Vec<_> = self.output_names.iter().map(|name| name.as_ptr()).collect();
        // The runtime writes into an output that it is given, and allocates the others. onnxruntime-genai does the same.
        let buffer = |shared: &Option<usize>| shared.map_or(ptr::null_mut(), |input| inputs[input].cast_mut());
        let mut outputs: Vec<_> = self.shared.iter().map(buffer).collect();
        let (run, native) = (ort::api().Run, session.ptr().cast_mut());

        let started = Instant::now();
        // SAFETY: each array has its stated length and outlives the call, and the session is borrowed exclusively.
        let status = unsafe {
            run(
                native,
                ptr::null(),
                input_names.as_ptr(),
                inputs.as_ptr(),
                inputs.len(),
                output_names.as_ptr(),
                output_names.len(),
                outputs.as_mut_ptr(),
            )
        };
        let elapsed = started.elapsed();

        // SAFETY: the status is fresh, and each output that we didn't give is a new value that is now ours to release.
        unsafe {
            check(status)?;
            for (value, shared) in outputs.into_iter().zip(&self.shared) {
                self.outputs.push(if shared.is_some() { None } else { OwnedValue::adopt(value) });
            }
        }
        Ok(elapsed)
    }

    /// Writes the last run's outputs into `folder`.
    pub fn write_outputs(&self, folder: &Path) -> Result<Vec<Tensor>> {
        let mut files = OutputFiles::new(folder)?;
        for ((name, value), shared) in self.output_names.iter().zip(&self.outputs).zip(&self.shared) {
            let in_place = shared.map(|input| Value::of(&self.inputs[input]));
            if let Some(value) = in_place.or(value.as_ref().map(OwnedValue::borrow)) {
                files.write(&name.to_string_lossy(), value)?;
            }
        }
        Ok(files.written)
    }
}

fn byte_size(tensor: &Tensor) -> Option<usize> {
    tensor.shape.iter().try_fold(tensor.element_type.size()?, |size, &dim| size.checked_mul(dim.try_into().ok()?))
}

fn read(input: &Tensor) -> Result<DynTensor> {
    let unusable = |why: String| Error::invalid(format!("cannot feed input `{}`: {why}", input.name));
    let known = ELEMENT_TYPES.iter().find(|(known, _)| *known == input.element_type);
    let (_, element_type) = known.ok_or_else(|| unusable("its element type is not supported".to_owned()))?;
    let bytes = std::fs::read(&input.path).map_err(|error| Error::io(&input.path, &error))?;
    if byte_size(input) != Some(bytes.len()) {
        return Err(unusable(format!("{} bytes don't fill the shape {:?}", bytes.len(), input.shape)));
    }
    let shape: Vec<i64> = input.shape.iter().map(|dim| dim.cast_signed()).collect();
    let mut tensor =
        DynTensor::new(&Allocator::default(), *element_type, shape).map_err(|error| unusable(error.to_string()))?;
    if !bytes.is_empty() {
        // SAFETY: the tensor is new, in main memory, and of exactly this size.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), tensor.data_ptr_mut().cast(), bytes.len()) };
    }
    Ok(tensor)
}
