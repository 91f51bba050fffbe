//! An operator-level profiler for models on NPUs and GPUs.
