//! Reads ONNX Runtime profiles, for wmk plugins.
