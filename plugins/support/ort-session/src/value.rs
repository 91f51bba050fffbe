//! Reads any value that a run gives. `ort` has no untyped way into a sequence, and panics on an absent optional.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use ort::memory::Allocator;
use ort::sys::{self, ONNXTensorElementDataType, ONNXType};
use ort::value::DynTensor;
use ort::{AsPointer, api};
use wmk_plugin_api::ElementType;

use crate::bindings::{check, items};
use crate::tensors::ELEMENT_TYPES;

/// A value that is ours to release.
pub(crate) struct OwnedValue(NonNull<sys::OrtValue>);

/// A live value, whose data is dense and in main memory.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    native: *const sys::OrtValue,
    owner: PhantomData<&'a sys::OrtValue>,
}

pub(crate) enum Content<'a> {
    /// An optional with nothing in it.
    Absent,
    Numbers {
        element_type: ElementType,
        shape: Vec<u64>,
        bytes: &'a [u8],
    },
    Strings {
        shape: Vec<u64>,
        elements: Vec<Vec<u8>>,
    },
    Sequence(Vec<OwnedValue>),
    Map {
        keys: OwnedValue,
        values: OwnedValue,
    },
    /// The protocol has no form for it: a sparse tensor, or elements such as float8.
    Other,
}

impl OwnedValue {
    /// # Safety
    /// `value` must be null, or a value in main memory that nothing else owns.
    pub unsafe fn adopt(value: *mut sys::OrtValue) -> Option<Self> {
        NonNull::new(value).map(Self)
    }

    pub fn borrow(&self) -> Value<'_> {
        Value { native: self.0.as_ptr(), owner: PhantomData }
    }
}

impl Drop for OwnedValue {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the value, and no borrow of it is left.
        unsafe { (api().ReleaseValue)(self.0.as_ptr()) }
    }
}

impl<'a> Value<'a> {
    pub fn of(input: &'a DynTensor) -> Self {
        Self { native: input.ptr(), owner: PhantomData }
    }

    pub fn content(self) -> ort::Result<Content<'a>> {
        let mut is_present = 0;
        let mut kind = ONNXType::ONNX_TYPE_UNKNOWN;
        // SAFETY: the value is alive, and each call only fills in its variable.
        unsafe {
            check((api().HasValue)(self.native, &mut is_present))?;
            if is_present == 0 {
                return Ok(Content::Absent);
            }
            check((api().GetValueType)(self.native, &mut kind))?;
        }
        match kind {
            ONNXType::ONNX_TYPE_TENSOR => self.tensor(),
            ONNXType::ONNX_TYPE_SEQUENCE => self.sequence(),
            ONNXType::ONNX_TYPE_MAP => Ok(Content::Map { keys: self.part(0)?, values: self.part(1)? }),
            _ => Ok(Content::Other),
        }
    }

    fn sequence(self) -> ort::Result<Content<'a>> {
        let mut length = 0;
        // SAFETY: the value is alive, and the call only fills in the variable.
        unsafe { check((api().GetValueCount)(self.native, &mut length))? };
        (0..length).map(|index| self.part(index)).collect::<ort::Result<_>>().map(Content::Sequence)
    }

    /// A copy of a sequence's item, or of a map's keys (0) or values (1).
    fn part(self, index: usize) -> ort::Result<OwnedValue> {
        let index = index.try_into().map_err(|_| ort::Error::new("the sequence is too long"))?;
        let allocator = Allocator::default();
        let mut part = ptr::null_mut();
        // SAFETY: the value is alive, the default allocator lasts as long as the process, and the copy is ours.
        let part = unsafe {
            check((api().GetValue)(self.native, index, allocator.ptr().cast_mut(), &mut part))?;
            OwnedValue::adopt(part)
        };
        part.ok_or_else(|| ort::Error::new("an item is missing"))
    }

    fn tensor(self) -> ort::Result<Content<'a>> {
        let (native_type, shape) = self.type_and_shape()?;
        let count = shape.iter().product::<u64>() as usize;
        if native_type == ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING as u32 {
            let elements = (0..count).map(|index| self.string(index)).collect::<ort::Result<_>>()?;
            return Ok(Content::Strings { shape, elements });
        }
        let known =
            ELEMENT_TYPES.iter().find(|(_, known)| ONNXTensorElementDataType::from(*known) as u32 == native_type);
        let Some((element_type, size)) = known.and_then(|&(known, _)| Some((known, known.size()?))) else {
            return Ok(Content::Other);
        };
        let mut data = ptr::null_mut();
        // SAFETY: the data is dense, in main memory, and lasts as long as the value. Its length is from the shape.
        let bytes = unsafe {
            check((api().GetTensorMutableData)(self.native.cast_mut(), &mut data))?;
            items(data.cast::<u8>(), count * size)
        };
        Ok(Content::Numbers { element_type, shape, bytes })
    }

    /// The type stays a number, since a later runtime has types that `ort`'s enum lacks.
    fn type_and_shape(self) -> ort::Result<(u32, Vec<u64>)> {
        let mut info = ptr::null_mut();
        let mut native_type = 0_u32;
        let mut rank = 0;
        // SAFETY: `info` is alive until it is released, the C enum has 32 bits, and `dims` has the length stated.
        unsafe {
            check((api().GetTensorTypeAndShape)(self.native, &mut info))?;
            let typed = check((api().GetTensorElementType)(info, (&raw mut native_type).cast()));
            let ranked = check((api().GetDimensionsCount)(info, &mut rank));
            let mut dims = vec![0_i64; rank];
            let shaped = check((api().GetDimensions)(info, dims.as_mut_ptr(), rank));
            (api().ReleaseTensorTypeAndShapeInfo)(info);
            typed.and(ranked).and(shaped)?;
            Ok((native_type, dims.into_iter().map(|dim| dim.try_into().unwrap_or(0)).collect()))
        }
    }

    fn string(self, index: usize) -> ort::Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the value is alive, the runtime checks the index, and `bytes` has the length stated.
        unsafe {
            check((api().GetStringTensorElementLength)(self.native, index, &mut length))?;
            let mut bytes = vec![0_u8; length];
            check((api().GetStringTensorElement)(self.native, length, index, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}
