//! Tells QNN's files by their content, and groups those of one folder into a claim.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::{Head, Source};
use wmk_plugin_api::Claim;

use crate::graph_dump::GraphDump;
use crate::op_trace::OpTrace;
use crate::qhas::Summary;
use crate::{PROVIDER, ai_hub, log};

/// How far into an ONNX Runtime profile the first partition may lie: some 15,000 nodes on the CPU.
const FIRST_PARTITION_BYTES: usize = 16 << 20;

/// In the order of which names a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Csv,
    Text,
    Summary,
    /// An ONNX Runtime profile that holds QNN's own events.
    OrtEvents,
    AiHub,
    OpTrace,
    BinaryLog,
    ChromeTrace,
    Schematic,
    GraphDump,
    OrtProfile,
}

impl Kind {
    pub fn of(path: &Path) -> Option<Self> {
        let head = Head::read(path).ok()?;
        if head.text().is_empty() {
            let holds = |mark: &str| head.bytes().windows(mark.len()).any(|window| window == mark.as_bytes());
            let is_log = LOG_MARKS.into_iter().any(holds) && !head.is_sqlite();
            return is_log.then_some(Self::BinaryLog).or_else(|| is_schematic(path).then_some(Self::Schematic));
        }
        let is_optrace = || head.contains("\"OP_TRACE\"") || head.contains("\"QNN Op Name\"");
        if Summary::is_one(&head) {
            Some(Self::Summary)
        } else if OpTrace::is_one(&head) {
            Some(Self::OpTrace)
        } else if GraphDump::is_one(&head) {
            Some(Self::GraphDump)
        } else if ai_hub::is_one(&head) {
            Some(Self::AiHub)
        } else if is_optrace() && head.is_json() {
            Some(Self::ChromeTrace)
        } else if wmk_ort_trace::is_profile(&head) {
            Some(if log::has_ort_events(path, &head) { Self::OrtEvents } else { Self::OrtProfile })
        } else if log::is_csv(&head) {
            Some(Self::Csv)
        } else if log::is_text(&head) {
            Some(Self::Text)
        } else {
            is_schematic(path).then_some(Self::Schematic)
        }
    }

    fn format(self) -> &'static str {
        match self {
            Self::Csv => "provider-csv",
            Self::Text => "viewer-text",
            Self::Summary => "qhas",
            Self::OrtEvents => log::ORT_EVENTS_FORMAT,
            Self::AiHub => ai_hub::FORMAT,
            Self::OpTrace | Self::GraphDump | Self::OrtProfile => "op-trace",
            Self::BinaryLog => "binary-log",
            Self::ChromeTrace | Self::Schematic => "optrace",
        }
    }
}

/// The binary log has no magic number, but its events' names are plain text, each ended by a zero.
const LOG_MARKS: [&str; 5] =
    ["QNN (execute) time\0", "QNN (finalize) time\0", "QNN (deinit) time\0", " (cycles)\0", "numInferences\0"];

/// A schematic is never read, only kept from being listed as an unknown file, so its name is enough.
fn is_schematic(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().ends_with("schematic.bin"))
}

pub fn claims(files: &[PathBuf]) -> Vec<Claim> {
    let mut folders = BTreeMap::<_, Vec<(Kind, &PathBuf)>>::new();
    for path in files {
        if let Some(kind) = Kind::of(path) {
            folders.entry(path.parent()).or_default().push((kind, path));
        }
    }
    let (mut readable, mut loose) = (Vec::new(), Vec::new());
    for mut group in folders.into_values() {
        let has = |wanted: Kind| group.iter().any(|(kind, _)| *kind == wanted);
        let (has_csv, has_trace) = (has(Kind::Csv), has(Kind::OpTrace));
        // With no CSV, a profile with no partition in it shows that the provider took no node.
        let is_alone = has_trace && !has_csv && group.iter().filter(|(kind, _)| *kind == Kind::OrtProfile).count() == 1;
        group.retain(|(kind, path)| *kind != Kind::OrtProfile || is_alone || ((has_csv || has_trace) && ran_qnn(path)));
        // A graph only adds to its op trace.
        group.retain(|(kind, _)| *kind != Kind::GraphDump || has_trace);
        group.sort();
        match (group.first(), group.last()) {
            (Some((Kind::Csv | Kind::Text | Kind::Summary | Kind::OrtEvents | Kind::AiHub, _)), _)
            | (_, Some((Kind::OrtProfile, _))) => {
                readable.push(group);
            }
            (Some((Kind::Schematic, _)), _) | (None, _) => {}
            _ => loose.push(group),
        }
    }
    // The op trace and the binary log often lie in a folder of their own. They go with the nearest capture.
    let mut unreadable = Vec::new();
    for group in loose {
        let nearness = |other: &&mut Vec<(Kind, &PathBuf)>| {
            other[0].1.components().zip(group[0].1.components()).take_while(|(a, b)| a == b).count()
        };
        match readable.iter_mut().max_by_key(nearness) {
            Some(nearest) => nearest.extend(group),
            None => unreadable.push(group),
        }
    }
    let claim = |group: Vec<(Kind, &PathBuf)>| {
        Claim::new(group[0].0.format(), group.iter().map(|&(_, path)| path.clone()).collect())
    };
    readable.into_iter().chain(unreadable).map(claim).collect()
}

fn ran_qnn(profile: &Path) -> bool {
    let mut start = Vec::new();
    let read = Source::open(profile).and_then(|mut source| source.append_to(&mut start, FIRST_PARTITION_BYTES));
    read.is_ok() && String::from_utf8_lossy(&start).contains(PROVIDER)
}
