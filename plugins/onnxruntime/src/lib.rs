//! wmk plugin for ONNX Runtime.
