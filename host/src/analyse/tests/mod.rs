//! Tests on profiles reduced from generated captures.

mod advice;
mod ranks;
mod rows;
mod verdicts;

use super::complete;
use crate::reduce::tests::{Sketch, codes, completed, names};
use crate::report::{Profile, Report};
