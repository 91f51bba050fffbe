//! wmk plugin for IREE profile bundles.
