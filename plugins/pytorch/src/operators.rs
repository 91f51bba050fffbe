//! Operators in the user's own terms: PyTorch's name as the type, and its inputs as the shapes.
//!
//! ```text
//! aten::addmm   "Input Dims": [[512], [141, 2048], [2048, 512], [], []]         a scalar has no dimensions
//!               "Input type": ["c10::Half", "c10::Half", "c10::Half", "Scalar", "Scalar"]
//! aten::cat     "Input Dims": [[[8, 4], [8, 4]], []]                            a list of tensors
//! ```

use serde_json::Value;
use wmk_input::kernel;
use wmk_plugin_api::{Class, DeviceKind, MatMul, Operator, Role, Shape};

use crate::collectives;
use crate::recording::{Kernel, Signature};

/// An operator of a trace that has no device work.
pub fn on_cpu(signature: &Signature) -> Operator {
    let mut operator = Operator::new(&signature.name, &signature.name);
    operator.device = Some(DeviceKind::Cpu);
    if kernel::collective(&signature.name).is_some() {
        operator.class = Class::Communication;
    }
    add_inputs(&mut operator, signature);
    operator
}

/// A kernel or a copy, with the operator that launched it if that is known.
pub fn on_gpu(work: &Kernel, launched_by: Option<&Signature>, is_main: bool) -> Operator {
    let own_type = || match work.is_transfer {
        // `Memcpy HtoD (Pageable -> Device)`
        true => work.name.split(" (").next().unwrap_or_default().to_owned(),
        false => kernel::function(&work.name),
    };
    let collective = collectives::of_kernel(work);
    let op_type = match (&collective, launched_by) {
        // Every NCCL kernel's operator is `record_param_comms`, which says nothing.
        (Some(collective), _) => collective.op_type.clone(),
        (None, Some(signature)) => signature.name.clone(),
        (None, None) => own_type(),
    };
    let mut operator = Operator::new(&work.name, op_type);
    operator.device = Some(DeviceKind::Gpu);
    if work.is_transfer {
        operator.class = Class::Transfer;
        operator.role = Some(direction(&work.name));
    } else if collective.is_some() {
        operator.class = Class::Communication;
    } else if converts_layout(&work.name) {
        operator.role = Some(Role::Layout);
    }
    if let Some(signature) = launched_by {
        add_inputs(&mut operator, signature);
        // Of the kernels that an operator launches, one does the arithmetic.
        operator.matmul = operator.matmul.filter(|_| is_main);
    }
    operator.precision = kernel::precision_of_kernel(&work.name).map(str::to_owned).or(operator.precision);
    operator
}

/// The kernels with which cuDNN and MIOpen bring a tensor into a convolution's layout, and back.
pub fn converts_layout(kernel: &str) -> bool {
    ["nchwToNhwc", "nhwcToNchw", "batched_transpose", "transpose_NCHW", "transpose_CNHW"]
        .iter()
        .any(|it| kernel.contains(it))
}

/// Intel's GPUs write `H2D`, or `M2D` for memory that the driver didn't allocate.
pub fn direction(copy: &str) -> Role {
    match copy.split(' ').nth(1) {
        Some("HtoD" | "H2D" | "M2D") => Role::Input,
        Some("DtoH" | "D2H" | "D2M") => Role::Output,
        _ => Role::Copy,
    }
}

/// The product that an operator's call computes, if it is one.
pub fn product(signature: &Signature) -> Option<MatMul> {
    matmul(&signature.name, &inputs(signature))
}

fn add_inputs(operator: &mut Operator, signature: &Signature) {
    operator.inputs = inputs(signature);
    if operator.class != Class::Compute {
        return;
    }
    let types = operator.inputs.iter().filter_map(|shape| kernel::precision(shape.element_type.as_deref()?));
    match (&*signature.name, &types.take(2).collect::<Vec<_>>()[..]) {
        ("aten::copy_", [to, from]) if to != from => operator.role = Some(Role::Cast),
        _ => {
            let first = operator.inputs.iter().find(|shape| !shape.dims.is_empty());
            operator.precision =
                first.and_then(|shape| kernel::precision(shape.element_type.as_deref()?)).map(str::to_owned);
        }
    }
    operator.matmul = matmul(&signature.name, &operator.inputs);
}

fn inputs(signature: &Signature) -> Vec<Shape> {
    let dims: Vec<Vec<Value>> = serde_json::from_str(&signature.dims).unwrap_or_default();
    let types: Vec<String> = serde_json::from_str(&signature.types).unwrap_or_default();
    let sizes = |dims: &[Value]| dims.iter().map(|size| size.as_i64().unwrap_or(-1)).collect();
    let mut shapes = Vec::new();
    for (index, dims) in dims.iter().enumerate() {
        if dims.first().is_some_and(Value::is_array) {
            shapes.extend(dims.iter().filter_map(Value::as_array).map(|dims| Shape::new(sizes(dims), None)));
        } else {
            let element_type = types.get(index).filter(|name| !matches!(name.as_str(), "" | "Scalar" | "ScalarList"));
            shapes.push(Shape::new(sizes(dims), element_type.cloned()));
        }
    }
    // Most operators end in options, which are no tensors.
    while shapes.pop_if(|shape| *shape == Shape::default()).is_some() {}
    shapes
}

/// Only the operators that multiply by themselves. `aten::linear` and `aten::matmul` call one of them.
fn matmul(name: &str, inputs: &[Shape]) -> Option<MatMul> {
    let factors = match name.strip_prefix("aten::")? {
        "mm" | "bmm" | "_int_mm" | "_scaled_mm" => inputs.get(..2)?,
        "addmm" | "addmm_" | "_addmm_activation" | "baddbmm" | "baddbmm_" => inputs.get(1..3)?,
        _ => return None,
    };
    let size = |size: i64| u64::try_from(size).ok().filter(|&size| size > 0);
    let (batch, m, n, k) = match (&factors[0].dims[..], &factors[1].dims[..]) {
        (&[m, k], &[inner, n]) if k == inner => (1, m, n, k),
        (&[batch, m, k], &[_, inner, n]) if k == inner => (batch, m, n, k),
        _ => return None,
    };
    Some(MatMul::new(size(batch)?, size(m)?, size(n)?, size(k)?))
}
