//! wmk plugin for Qualcomm QNN.
