//! Tells AMD's files apart by their content, and groups those of one capture.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::Head;
use wmk_ort_trace::Trace;
use wmk_plugin_api::Claim;

use super::{ANALYZER_FORMAT, TRACE_FORMAT, ran_on_vitis};
use crate::PROVIDER;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Timer,
    IdTable,
    Report,
    VitisTrace,
    /// An ONNX Runtime profile whose start doesn't name VitisAI. The rest still may.
    OtherTrace,
    /// XRT's `summary.csv`, which gives its version.
    Summary,
    /// The `xrt.ini` that switched the timer on.
    Settings,
}

impl Kind {
    pub fn of(path: &Path) -> Option<Self> {
        let head = Head::read(path).ok()?;
        let has_key =
            |key: &str| head.text().split(&format!("\"{key}\"")).skip(1).any(|rest| rest.trim_start().starts_with(':'));
        let holds = |texts: [&str; 2]| texts.iter().all(|text| head.contains(text));
        if !head.is_json() {
            let summary = holds(["Profile Summary", XRT_VERSION]).then_some(Self::Summary);
            summary.or_else(|| holds(["[Debug]", "ml_timeline"]).then_some(Self::Settings))
        } else if has_key("record_timer_ts") {
            Some(Self::Timer)
        } else if has_key("nodeStat") || has_key("deviceStat") {
            Some(Self::Report)
        } else if ["events", "id", "start"].into_iter().all(has_key)
            && LAYER_SIGNS.iter().any(|sign| head.contains(sign))
        {
            Some(Self::IdTable)
        } else {
            let kind = if head.contains(PROVIDER) { Self::VitisTrace } else { Self::OtherTrace };
            wmk_ort_trace::is_profile(&head).then_some(kind)
        }
    }

    fn has_times(self) -> bool {
        matches!(self, Self::Timer | Self::VitisTrace)
    }

    fn is_explanation(self) -> bool {
        matches!(self, Self::IdTable | Self::Report)
    }
}

const LAYER_SIGNS: [&str; 3] = [r#""layer""#, r#""pdi_graph""#, r#""subgraph_("#];

/// What comes before the version in XRT's summary.
pub(super) const XRT_VERSION: &str = "XRT build version:";

type Group<'a> = Vec<(Kind, &'a PathBuf)>;

/// One claim for each folder, since the files have fixed names and so a folder holds one capture.
pub(crate) fn probe(files: &[PathBuf]) -> Vec<Claim> {
    let mut folders: BTreeMap<&Path, Group> = BTreeMap::new();
    for (kind, path) in files.iter().filter_map(|path| Some((Kind::of(path)?, path))) {
        folders.entry(path.parent().unwrap_or(path)).or_default().push((kind, path));
    }
    let (mut timed, others): (BTreeMap<_, _>, BTreeMap<_, _>) =
        folders.into_iter().partition(|(_, group)| group.iter().any(|(kind, _)| kind.has_times()));

    let mut untimed = Vec::new();
    for (folder, group) in others.into_iter().filter(|(_, group)| group.iter().any(|(kind, _)| kind.is_explanation())) {
        // The provider leaves its report in its cache, which is usually below the working folder.
        let only = timed.keys().next().copied().filter(|_| timed.len() == 1);
        let home = folder.ancestors().find(|above| timed.contains_key(above)).or(only);
        match home.and_then(|home| timed.get_mut(home)) {
            Some(home) => home.extend(group.into_iter().filter(|(kind, _)| kind.is_explanation())),
            None => untimed.push(group),
        }
    }
    timed.into_values().chain(untimed).map(claim).collect()
}

fn claim(mut group: Group) -> Claim {
    // A baseline on the CPU often lies in the same folder, and is another plugin's.
    group.retain(|(kind, path)| *kind != Kind::OtherTrace || Trace::read(path).is_ok_and(|it| ran_on_vitis(&it)));
    let has = |wanted: Kind| group.iter().any(|(kind, _)| *kind == wanted);
    let format = if has(Kind::VitisTrace) && !has(Kind::Timer) { TRACE_FORMAT } else { ANALYZER_FORMAT };
    Claim::new(format, group.into_iter().map(|(_, path)| path.clone()).collect())
}
