//! What the end-to-end tests of wmk share.
