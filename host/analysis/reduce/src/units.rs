//! Numbers as people read them.

use crate::report::Measure;

/// Three significant digits, in the unit that suits.
pub fn time(ns: f64) -> String {
    scaled(ns, 1000.0, &[" ns", " µs", " ms", " s"])
}

/// A large count, such as `1.43 G`.
pub fn count(value: f64) -> String {
    scaled(value, 1000.0, &["", " k", " M", " G", " T", " P"])
}

pub fn bytes(value: f64) -> String {
    scaled(value, 1000.0, &[" B", " kB", " MB", " GB", " TB"])
}

pub fn joules(value: f64) -> String {
    if value == 0.0 { "0 J".to_owned() } else { scaled(value * 1e9, 1000.0, &[" nJ", " µJ", " mJ", " J", " kJ"]) }
}

pub fn watts(value: f64) -> String {
    format!("{} W", significant(value))
}

pub fn cost(value: f64, measure: Measure) -> String {
    match measure {
        Measure::TimeNs => time(value),
        Measure::Other => count(value),
        Measure::Cycles => scaled(value, 1000.0, &[" cyc", "k cyc", "M cyc", "G cyc", "T cyc"]),
    }
}

/// A share from 0 to 1.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", share * 100.0 + 0.0) }
}

/// An exact count with its digits grouped, such as `1,200,000`.
pub fn exact(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 run`, `2 runs`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", exact(number), if number == 1 { "" } else { "s" })
}

/// Three significant digits, with no unit.
pub fn significant(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. | 0.0 => 0,
        9.995.. => 1,
        0.9995.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let is_whole = unit == 0 && value.fract() == 0.0;
    format!("{}{}", if is_whole { format!("{value:.0}") } else { significant(value) }, units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        assert_eq!(
            [time(999.0), time(999_600.0), time(12_345_678.0), time(4e12)],
            ["999 ns", "1.00 ms", "12.3 ms", "4000 s"]
        );
    }

    #[test]
    fn a_tiny_share_is_not_shown_as_zero() {
        assert_eq!([percent(0.0), percent(0.0001), percent(0.256)], ["0.0%", "<0.1%", "25.6%"]);
    }

    #[test]
    fn counts_are_grouped_and_nouns_agree() {
        assert_eq!([plural(1, "run"), plural(1_200_000, "event")], ["1 run", "1,200,000 events"]);
    }
}
