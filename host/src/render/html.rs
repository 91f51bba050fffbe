//! One self-contained page.

use std::io::{self, Write};

use crate::report::Report;

pub fn write_report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let data = serde_json::to_string_pretty(report)?.replace('&', "&amp;").replace('<', "&lt;");
    writeln!(out, "<!doctype html><meta charset=\"utf-8\"><title>wmk</title><pre>{data}</pre>")
}
