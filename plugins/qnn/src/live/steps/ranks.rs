//! Operators that the NPU takes on 4 dimensions, though it takes others on 5.

use wmk_onnx::ElementType;
use wmk_plugin_api::DeviceLimits;

use super::subject::Subject;

const MOST_DIMENSIONS: usize = 4;

/// As QNN 2.51's compiler answers for a single node.
const OP_TYPES: &str = "And ArgMax ArgMin Atan Ceil Cos Elu Floor HardSigmoid HardSwish Log LogSoftmax LpNormalization \
                        Max Min Neg Not Or ReduceL2 ReduceLogSumExp ReduceMax ReduceMin Round Selu Sin Sqrt Tanh Xor";

/// For a node that the validator rejects, and not for its type.
pub fn step(subject: &Subject, limits: &DeviceLimits) -> Option<&'static str> {
    let element = subject.operand(0).and_then(|input| input.element);
    let may_be_its_type = limits.quantized_only || matches!(element, Some(ElementType::F64 | ElementType::U64));
    if !OP_TYPES.split(' ').any(|op_type| op_type == subject.op_type) {
        return None;
    }
    match subject.declared_rank() {
        Some(rank) if rank > MOST_DIMENSIONS => {
            Some("Merge axes so that its input has 4 dimensions, the most for this operator, and reshape back after.")
        }
        None if !may_be_its_type => Some(
            "The NPU takes this operator on at most 4 dimensions. If its input has more, merge axes, and reshape back \
             after.",
        ),
        _ => None,
    }
}
