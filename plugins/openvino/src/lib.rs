//! wmk plugin for Intel OpenVINO and VTune.
