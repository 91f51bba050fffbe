//! The checks that every wmk plugin must pass.
