//! Reads the graph of an ONNX model without loading its weights, edits it, and writes small models for tests.
//!
//! [`read`] seeks past large tensors, so a model of gigabytes costs about as much as its list of nodes.
//! [`rewrite`] streams an edited copy. [`Builder`] writes models, and [`samples`] holds a few ready-made ones.
//!
//! ```
//! use wmk_onnx::{Builder, ElementType, dims};
//!
//! let mut net = Builder::new("tiny");
//! let x = net.input("x", ElementType::F32, dims!["batch", 16]);
//! let w = net.weights("w", &[16, 4]);
//! let y = net.node("MatMul", "project", &[&x, &w]);
//! net.output(&y, ElementType::F32, dims!["batch", 4]);
//!
//! let model = wmk_onnx::read_from(std::io::Cursor::new(net.to_bytes()))?;
//! assert_eq!(model.graph.nodes[0].name, "project");
//! # Ok::<(), wmk_onnx::Error>(())
//! ```

mod builder;
mod decode;
mod element;
mod encode;
mod error;
mod model;
mod rewrite;
pub mod samples;
mod wire;

pub use builder::Builder;
pub use decode::{read, read_from, read_tensor};
pub use element::ElementType;
pub use error::Error;
pub use model::{Attribute, Data, Dim, Function, Graph, Model, Node, Opset, Tensor, Value};
pub use rewrite::{Edit, rewrite, rewrite_from, save};

/// A shape of fixed and symbolic dimensions: `dims!["batch", 3, 224, 224]`.
#[macro_export]
macro_rules! dims {
    ($($dim:expr),* $(,)?) => { vec![$($crate::Dim::from($dim)),*] };
}
