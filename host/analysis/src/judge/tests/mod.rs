//! Tests on profiles reduced from generated captures.

mod advice;
mod ranks;
mod shapes;
mod verdicts;

use crate::report::{Profile, Report};
use crate::tests::reduce::{Sketch, codes, complete, completed};
