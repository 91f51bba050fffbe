//! wmk plugin for AMD ROCm captures.
