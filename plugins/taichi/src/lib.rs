//! wmk plugin for Taichi profiler output.
