//! Figures as a finding's sentence gives them.

/// Such as `35 µs`, `1.2 ms` or `3.00 s`.
pub fn time(nanos: i64) -> String {
    match nanos {
        ..1_000_000 => format!("{} µs", nanos / 1000),
        1_000_000..1_000_000_000 => format!("{:.1} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s", nanos as f64 / 1e9),
    }
}

/// A share from 0 to 1, in whole percent.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
