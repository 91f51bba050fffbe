//! The clock that turns the NPU's cycles into estimated times. No file holds a measured one.

use wmk_plugin_api::{Finding, Profile};

use crate::codes;

/// What is known of the clock.
#[derive(Default)]
pub(super) struct ClockSources {
    /// The user's `--clock-mhz`.
    pub given: Option<f64>,
    /// The constant in the timer's header.
    pub header: Option<f64>,
    /// The layers' cycles over the time that ONNX Runtime waited for them. The clock can't be slower.
    pub at_least: Option<f64>,
}

impl ClockSources {
    pub fn apply(&self, profile: &mut Profile) {
        const ADVICE: &str = "Cycles and shares are exact. For times, give the NPU's clock with `--clock-mhz`: it \
                              reaches 1600 on Phoenix and Hawk Point, and 1800 on Strix.";
        let (clock, basis) = match (self.given, self.header, self.at_least) {
            (Some(given), ..) => (given, "as given with --clock-mhz"),
            (_, header, Some(least)) if header.is_none_or(|header| header < least) => {
                (least.ceil(), "the slowest clock at which the layers fit into their partitions' measured time")
            }
            (_, Some(header), _) => (header, "a constant in the timer's header and not a measurement"),
            _ => {
                let message = "The capture names no clock, so layers have cycles and no times.";
                profile.findings.push(Finding::info(codes::UNKNOWN_CLOCK, message, ADVICE));
                return;
            }
        };
        profile.cycle_clock_mhz = Some(clock);
        profile.estimate_basis = Some(format!("cycles at {clock} MHz, {basis}"));
        if self.given.is_none() {
            let message = format!("Layer times assume a clock of {clock} MHz, so they may well be too long.");
            profile.findings.push(Finding::info(codes::ASSUMED_CLOCK, message, ADVICE));
        } else if let Some(least) = self.at_least.filter(|&least| least > clock) {
            let message = format!("At {clock} MHz the layers take longer than ONNX Runtime waited for them.");
            let advice = format!("The clock was at least {least:.0} MHz; check `--clock-mhz`.");
            profile.findings.push(Finding::warning(codes::ASSUMED_CLOCK, message, advice));
        }
    }
}
