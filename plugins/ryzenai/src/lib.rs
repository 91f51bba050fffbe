//! wmk plugin for AMD Ryzen AI.
