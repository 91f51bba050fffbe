//! Reports as people and programs read them.

pub mod html;
