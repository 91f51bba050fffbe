//! One self-contained page: the sources in `page/`, and the report as JSON for them to draw.

mod banner;
mod cards;
mod choices;
mod graph;

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use self::choices::Choices;
use crate::report::{Diff, Report, Sweep};

/// Larger data is compressed, so that the page can still be sent by mail.
const MAX_PLAIN_BYTES: usize = 3_000_000;

macro_rules! sources {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(include_str!(concat!("../../../page/", $folder, "/", $name))),*]
    };
}

const STYLES: &[&str] = sources!["style":
    "theme.css", "frame.css", "fills.css", "overview.css", "tables.css", "charts.css", "detail.css", "diff.css",
    "graph.css",
];

/// Each after those whose constants it needs while loading.
const SCRIPTS: &[&str] = sources!["script":
    "dom.js", "format.js", "address.js", "report.js", "widgets.js", "chart.js", "search.js", "csv.js", "data-table.js",
    "groups.js", "panel.js", "frame.js",
    "views/findings.js", "views/banner.js", "views/placement.js", "views/overview.js", "views/llm.js",
    "views/detail.js", "views/top.js", "views/table.js", "views/icicle.js", "views/strip.js",
    "views/timeline-layout.js", "views/timeline-paint.js", "views/timeline.js", "views/latency.js",
    "views/efficiency.js", "views/device.js", "views/ranks.js", "views/setup.js", "views/providers.js",
    "views/accuracy.js", "views/fix.js", "views/changes.js", "views/comparison.js", "views/sweep-chart.js",
    "views/sustained.js", "views/memory.js",
    "views/graph-layout.js", "views/graph-colours.js", "views/graph-boxes.js", "views/graph-viewport.js",
    "views/graph-detail.js", "views/graph.js",
    "report-page.js", "diff-page.js", "sweep-page.js", "main.js",
];

pub fn write_report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write_page("report", report.to_json()?, choices::of_report(report), out)
}

pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    write_page("diff", serde_json::to_string(diff)?, choices::of_diff(diff), out)
}

pub fn write_sweep(sweep: &Sweep, out: &mut dyn Write) -> io::Result<()> {
    write_page("sweep", serde_json::to_string(sweep)?, choices::of_sweep(sweep), out)
}

fn write_page(kind: &str, json: String, choices: Choices, out: &mut dyn Write) -> io::Result<()> {
    let (style, script) = (STYLES.concat(), script());
    let (encoding, data) = encode(json)?;
    let (choices_encoding, choices) = encode(serde_json::to_string(&choices)?)?;
    // The policy lets this one script run, and lets nothing be fetched.
    let hash = BASE64_STANDARD.encode(Sha256::digest(&script));
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>wmk</title>
<style>
{style}</style>
</head>
<body>
<noscript>This page draws its figures with a script of its own, and scripts are switched off.</noscript>
<script type="application/json" id="data" data-kind="{kind}" data-encoding="{encoding}">{data}</script>
<script type="application/json" id="choices" data-encoding="{choices_encoding}">{choices}</script>
<script type="module">{script}</script>
</body>
</html>
"#
    )
}

/// Joins the modules into one, where every name is in scope and the imports aren't needed.
fn script() -> String {
    let mut joined = String::new();
    let mut in_import = false;
    for line in SCRIPTS.iter().flat_map(|source| source.lines()) {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            joined.extend([line, "\n"]);
        }
    }
    joined
}

fn encode(json: String) -> io::Result<(&'static str, String)> {
    if json.len() <= MAX_PLAIN_BYTES {
        // Without a `<`, no name can end the element or open a comment in it.
        return Ok(("json", json.replace('<', "\\u003c")));
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    gzip.write_all(json.as_bytes())?;
    Ok(("gzip+base64", BASE64_STANDARD.encode(gzip.finish()?)))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::report::Profile;

    /// The text of the page's data element, which ends at the first `<`.
    fn embedded(label: &str) -> (Report, String) {
        let report =
            Report { profiles: vec![Profile { label: label.to_owned(), ..Profile::default() }], ..Report::new() };
        let mut page = Vec::new();
        write_report(&report, &mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        let (_, element) = page.split_once(r#"id="data""#).unwrap();
        (report, element.split_once('>').unwrap().1.split_once('<').unwrap().0.to_owned())
    }

    #[test]
    fn a_name_cannot_end_the_element_that_holds_the_data() {
        let (report, data) = embedded("</script><!--<script>\"\u{202e}");
        assert_eq!(Report::parse(&data), Ok(report));
    }

    #[test]
    fn large_data_is_compressed_without_loss() {
        let (report, data) = embedded(&"x".repeat(MAX_PLAIN_BYTES));
        let mut json = String::new();
        flate2::read::GzDecoder::new(&*BASE64_STANDARD.decode(&data).unwrap()).read_to_string(&mut json).unwrap();
        assert!(data.len() < MAX_PLAIN_BYTES / 10);
        assert_eq!(Report::parse(&json), Ok(report));
    }
}
