//! Reads ONNX graphs without their weights, and writes small models.
