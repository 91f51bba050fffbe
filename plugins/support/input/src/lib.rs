//! Tolerant reading of captures as people save them, for wmk plugins.
