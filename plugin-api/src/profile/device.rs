//! Devices, and which nodes ran on them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ElementType;

/// What a profile was taken on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Null where the capture doesn't say.
    pub kind: Option<DeviceKind>,
    /// The product's name.
    pub name: Option<String>,
    /// Software played the device, so the figures say nothing about hardware.
    pub emulated: bool,
    /// The times come from the vendor's cost model: they are estimates for this hardware, and nothing ran.
    pub simulated: bool,
    /// What an emulator plays, if that is no NPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulates: Option<DeviceKind>,
}

impl Device {
    /// A device of this kind, marked as emulated if it is the emulator.
    pub fn new(kind: DeviceKind, name: Option<String>) -> Self {
        Self { kind: Some(kind), name, emulated: kind == DeviceKind::Emulator, ..Self::default() }
    }

    /// Its kind or, for an emulator, the kind that it plays.
    pub fn stands_for(&self) -> Option<DeviceKind> {
        match self.kind? {
            DeviceKind::Emulator => self.emulates.or(Some(DeviceKind::Npu)),
            kind => Some(kind),
        }
    }
}

/// A kind of device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A neural processing unit.
    Npu,
    /// A graphics processor.
    Gpu,
    /// The host's processor.
    #[default]
    Cpu,
    /// An accelerator played by software.
    Emulator,
    /// A kind of a later protocol.
    #[serde(other)]
    Other,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Npu => "npu",
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Emulator => "emulator",
            Self::Other => "other",
        })
    }
}

/// How a provider divided a model between its accelerator and the CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Placement {
    /// The separate pieces on the accelerator.
    pub partitions: Option<u32>,
    /// Graph nodes on the accelerator.
    pub accelerator_nodes: Option<u64>,
    /// Every node on the CPU. The host reports `cpu_fallback` for all but the boundary's.
    pub fallbacks: Vec<Fallback>,
    /// What the accelerator can't take, from which the host works out why nodes fell back.
    pub limits: Option<DeviceLimits>,
}

/// The tensors that an accelerator can't take, whatever the operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DeviceLimits {
    /// The most dimensions that a tensor may have.
    pub max_rank: Option<u32>,
    /// Element types that it neither computes in nor converts by itself.
    pub unsupported_types: Vec<ElementType>,
    /// It has no floating-point arithmetic, so it takes quantised models only.
    pub quantized_only: bool,
    /// The width of its integers, if it narrows wider ones by itself.
    pub integer_bits: Option<u32>,
    /// Its quantised activations must be unsigned.
    pub unsigned_activations: bool,
}

/// A node that ran on the CPU though an accelerator was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Fallback {
    /// The node's name, equal to its operator's if it has one; else the name of its output.
    pub name: String,
    /// Its ONNX type.
    pub op_type: String,
    /// Why, in terms that advice can use.
    pub cause: FallbackCause,
    /// Why, in the provider's words.
    pub reason: Option<String>,
    /// What to change in the model, where the reason or the node's form shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The element type that it is refused for, where the accelerator takes the same operator on another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_type: Option<ElementType>,
}

impl Fallback {
    /// A node whose cause isn't known yet.
    pub fn new(name: impl Into<String>, op_type: impl Into<String>) -> Self {
        Self { name: name.into(), op_type: op_type.into(), ..Self::default() }
    }
}

/// Why a node is on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackCause {
    /// It quantises a model's input or dequantises its output, which is a transfer and no fault.
    Boundary,
    /// The accelerator can't run it.
    Unsupported,
    /// Its shapes were not fixed when compiling.
    DynamicShape,
    /// The provider doesn't say.
    #[default]
    #[serde(other)]
    Unknown,
}
