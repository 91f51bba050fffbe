//! wmk plugin for Huawei Ascend captures.
