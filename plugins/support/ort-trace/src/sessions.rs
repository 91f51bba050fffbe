//! Joins the files of a session that was profiled one run at a time.
//!
//! With profiling turned on in `RunOptions`, the runtime writes a file for each run. Such a file has no events from
//! loading, and its clock starts at its run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wmk_input::{Head, Losses, SkippedFiles};

use crate::event::{Category, Lane};
use crate::nesting::{SLACK, is_control_flow};
use crate::recording::{Recording, Renumbering};

/// The events of one session, and the files that they came from.
pub(crate) struct Session {
    pub recording: Recording,
    pub files: Vec<(PathBuf, Losses)>,
}

impl Session {
    pub fn of(path: &Path, recording: Recording, losses: Losses) -> Self {
        Self { recording, files: vec![(path.to_owned(), losses)] }
    }

    pub fn is_cut(&self) -> bool {
        self.files.iter().any(|(_, losses)| losses.is_cut())
    }
}

/// Whether a profile starts as that of a single run does.
pub fn is_run_profile(head: &Head) -> bool {
    !head.contains("\"model_loading_") && !head.contains("\"session_initialization\"")
}

/// What the runs of one session share: their process and their nodes.
#[derive(PartialEq)]
struct SessionKey {
    processes: BTreeSet<i64>,
    nodes: BTreeSet<[String; 3]>,
}

impl SessionKey {
    /// `None` unless the recording is of one run and nothing else.
    fn of_run(recording: &Recording) -> Option<Self> {
        let variants = &recording.variants;
        if variants.has(Category::Load) {
            return None;
        }
        let runs = recording.spans.iter().filter(|span| variants.category(span) == Category::Run).count();
        // With control flow, two runs may call different nodes, but they reach the same outermost branch or loop.
        let outermost = variants.labels().rfind(|label| is_control_flow(&label.op_name));
        let nodes = variants.labels().filter(|label| label.category == Category::Node);
        let nodes = nodes.filter(|label| outermost.is_none_or(|outermost| outermost == *label));
        let process = |lane: &Lane| if let Lane::Thread { process, .. } = lane { Some(*process) } else { None };
        (runs == 1).then(|| Self {
            processes: recording.lanes.values.iter().filter_map(process).collect(),
            nodes: nodes.map(|node| [&node.name, &node.op_name, &node.provider].map(String::clone)).collect(),
        })
    }
}

/// Reads each file, and lays the runs of one session end to end in the order of their files' names.
pub(crate) fn read(paths: &[PathBuf], skipped: &mut SkippedFiles) -> Vec<Session> {
    let mut paths: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
    // Shorter names come first, so that `run_2` is before `run_10`.
    paths.sort_by_key(|path| (path.as_os_str().len(), *path));
    let mut sessions: Vec<(Option<SessionKey>, i64, Session)> = Vec::new();
    for &path in &paths {
        let Some((mut recording, losses)) = skipped.ok_or_skip(crate::read::read(path)) else { continue };
        let key = SessionKey::of_run(&recording);
        let length = key.as_ref().and_then(|_| recording.spans.iter().map(|span| span.end() + SLACK).max());
        let length = length.unwrap_or(0);
        let has_room = |end: i64| end.checked_add(length).is_some_and(|end| end <= i64::MAX / 2);
        match sessions.iter_mut().find(|(known, end, _)| key.is_some() && *known == key && has_room(*end)) {
            Some((_, end, session)) => {
                recording.spans.iter_mut().for_each(|span| span.start += *end);
                *end += length;
                session.recording.append(recording.hand_on(), &mut Renumbering::default());
                session.files.push((path.to_owned(), losses));
            }
            None => sessions.push((key, length, Session::of(path, recording, losses))),
        }
    }
    sessions.into_iter().map(|(.., session)| session).collect()
}
