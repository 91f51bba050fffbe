//! Tests on profiles reduced from generated captures.

mod advice;
mod ranks;
mod verdicts;

use crate::reduce::tests::{Sketch, codes, complete, completed};
use crate::report::{Profile, Report};
