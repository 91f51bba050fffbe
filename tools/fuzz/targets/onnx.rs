#![no_main]

use wmk::fuzzing::onnx;

wmk_fuzz::target!(wmk_fuzz::seed_with("onnx", onnx::seeds()), onnx::check);
