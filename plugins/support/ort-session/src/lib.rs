//! Runs ONNX Runtime sessions, for wmk plugins.
