//! The temporary folder that the checks work in, and their results so far.
//!
//! Every call goes through here, so that `messages` and `work-folder` are checked on all of them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;
use wmk_plugin_api::{Envelope, Error, Import, LogLevel, Probe, Probed, Request, WorkerEnvironment};

use crate::check::{CHECKS, Check};
use crate::{Answer, Harness, Outcome, Process, Status, Transcript};

/// Nothing, or the offending value.
pub type Verdict<T = ()> = Result<T, String>;

const HOME_VARIABLES: [&str; 8] = [
    "HOME",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];

pub struct Bench<'a> {
    pub harness: &'a dyn Harness,
    /// The environment of each process that loads a runtime.
    pub environment: WorkerEnvironment,
    timeout: Duration,
    _folder: TempDir,
    root: PathBuf,
    folders: usize,
    results: BTreeMap<Check, (Status, Option<String>)>,
}

impl<'a> Bench<'a> {
    pub fn new(harness: &'a dyn Harness, timeout: Duration, temp_dir: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("check-").tempdir_in(temp_dir)?;
        // Users' paths have spaces and letters beyond ASCII.
        let root = std::path::absolute(folder.path())?.join("prüf stand");
        for name in ["home", "temp", "cwd", "work"] {
            std::fs::create_dir_all(root.join(name))?;
        }
        Ok(Self {
            harness,
            environment: WorkerEnvironment::default(),
            timeout,
            _folder: folder,
            root,
            folders: 0,
            results: BTreeMap::new(),
        })
    }

    /// A new empty folder.
    pub fn folder(&mut self, purpose: &str) -> io::Result<PathBuf> {
        self.folders += 1;
        let folder = self.root.join(format!("{purpose}-{}", self.folders));
        std::fs::create_dir(&folder).map(|()| folder)
    }

    /// The folder that requests name as `work_dir`. It is emptied after each process.
    pub fn work_dir(&self) -> PathBuf {
        self.root.join("work")
    }

    /// A check passes if it was recorded and never failed. Its first failure is the one reported.
    pub fn record<T>(&mut self, check: Check, verdict: Verdict<T>) -> Option<T> {
        if !self.has_failed(check) {
            let result = match &verdict {
                Ok(_) => (Status::Passed, None),
                Err(detail) => (Status::Failed, Some(self.shorten(detail))),
            };
            self.results.insert(check, result);
        }
        verdict.ok()
    }

    pub fn has_result(&self, check: Check) -> bool {
        self.results.contains_key(&check)
    }

    pub fn has_failed(&self, check: Check) -> bool {
        matches!(self.results.get(&check), Some((Status::Failed, _)))
    }

    /// Says why these checks didn't run, for those that have no result yet.
    pub fn skip(&mut self, checks: impl std::ops::RangeBounds<Check>, reason: &str) {
        for (check, ..) in CHECKS.iter().filter(|(check, ..)| checks.contains(check)) {
            self.results.entry(*check).or_insert_with(|| (Status::Skipped, Some(reason.to_owned())));
        }
    }

    pub fn skip_one(&mut self, check: Check, reason: &str) {
        self.skip(check..=check, reason);
    }

    pub fn into_outcomes(mut self) -> Vec<Outcome> {
        let outcome = |&(check, id, rule): &(Check, &str, &str)| {
            let blocked = || (Status::Skipped, Some("an earlier check failed".to_owned()));
            let (status, detail) = self.results.remove(&check).unwrap_or_else(blocked);
            Outcome { id: id.to_owned(), rule: rule.to_owned(), status, detail }
        };
        CHECKS.iter().map(outcome).collect()
    }

    /// The temporary folder's path says nothing, and differs each time.
    fn shorten(&self, detail: &str) -> String {
        let detail = detail.replace(&format!("{}{}", self.root.display(), std::path::MAIN_SEPARATOR), "");
        match detail.char_indices().nth(1000) {
            Some((end, _)) => format!("{}…", &detail[..end]),
            None => detail,
        }
    }

    pub fn load(&self) -> Verdict<Transcript> {
        self.harness.run(&self.process(Vec::new()))
    }

    /// The process's working directory, home and temporary folder all lie where changes are seen.
    fn process(&self, requests: Vec<Value>) -> Process {
        let homes = HOME_VARIABLES.map(|name| (name, "home"));
        let temps = ["TMPDIR", "TEMP", "TMP"].map(|name| (name, "temp"));
        let env = homes.iter().chain(&temps).map(|&(name, folder)| (name.to_owned(), self.root.join(folder)));
        Process {
            requests,
            dir: self.root.join("cwd"),
            env: env.collect(),
            environment: WorkerEnvironment::default(),
            timeout: self.timeout,
        }
    }

    /// One call in a process of its own, which may write in the work folder and in `writable`.
    pub fn call(&mut self, request: Value, writable: &[&Path]) -> Verdict<Answer> {
        let mut answers = self.watch(&self.process(vec![request]), writable)?;
        answers.pop().ok_or_else(|| "the call was not made".to_owned())
    }

    /// Calls that load a vendor's runtime. Drivers keep caches of their own, so the user's home stays in place.
    pub fn session(&mut self, requests: Vec<Request>, writable: &[&Path]) -> Verdict<Vec<Answer>> {
        let requests = requests.into_iter().map(encode).collect();
        // Compiling for an NPU takes far longer than reading a file.
        let timeout = self.timeout.saturating_mul(5);
        self.watch(
            &Process {
                requests,
                dir: self.work_dir(),
                env: Vec::new(),
                environment: self.environment.clone(),
                timeout,
            },
            writable,
        )
    }

    /// A [`session`](Self::session) of one call.
    pub fn call_with_runtime(&mut self, request: Request, writable: &[&Path]) -> Verdict<Answer> {
        self.session(vec![request], writable)?.pop().ok_or_else(|| "the call was not made".to_owned())
    }

    pub fn probe(&mut self, files: &[PathBuf]) -> Verdict<Probed> {
        let mut probe = Probe::default();
        probe.files = files.to_vec();
        self.call(encode(Request::Probe(probe)), &[])?.reply()
    }

    pub fn import_request(&self, files: &[PathBuf], format: Option<&str>) -> Import {
        let mut import = Import::forced(files.to_vec(), self.work_dir());
        import.format = format.map(str::to_owned);
        import.attributes = true;
        import
    }

    pub fn import(&mut self, files: &[PathBuf], format: Option<&str>) -> Verdict<Answer> {
        self.call(encode(Request::Import(self.import_request(files, format))), &[])
    }

    fn watch(&mut self, process: &Process, writable: &[&Path]) -> Verdict<Vec<Answer>> {
        let before = self.snapshot(writable);
        let transcript = self.harness.run(process);
        let after = self.snapshot(writable);
        let changed = after.iter().chain(&before).find(|(path, _)| before.get(*path) != after.get(*path));
        let verb = process.requests.first().and_then(|request| request["verb"].as_str()).unwrap_or_default();
        let stray = changed.map(|(path, _)| format!("`{verb}` changed {}", path.display()));
        self.record(Check::WorkFolder, stray.map_or(Ok(()), Err));
        // What can't be removed only takes up room.
        let _ = std::fs::remove_dir_all(self.work_dir());
        let _ = std::fs::create_dir(self.work_dir());

        let answers = match transcript? {
            Transcript::Loaded { answers, .. } => answers,
            Transcript::Refused(reason) => return Err(reason),
        };
        for (answer, request) in answers.iter().zip(&process.requests) {
            let verb = request["verb"].as_str().unwrap_or_default();
            self.record(Check::Messages, answer.outcome.as_ref().map_err(|breach| format!("`{verb}`: {breach}")));
        }
        Ok(answers)
    }

    fn snapshot(&self, writable: &[&Path]) -> BTreeMap<PathBuf, Option<(u64, Option<SystemTime>)>> {
        let work_dir = self.work_dir();
        let entries = WalkDir::new(&self.root).into_iter();
        let entries = entries.filter_entry(|entry| entry.path() != work_dir && !writable.contains(&entry.path()));
        let stamp = |entry: walkdir::DirEntry| {
            let file = entry.metadata().ok().filter(|metadata| !metadata.is_dir());
            (entry.into_path(), file.map(|file| (file.len(), file.modified().ok())))
        };
        entries.flatten().map(stamp).collect()
    }
}

pub fn encode(request: Request) -> Value {
    // Only a path that isn't Unicode fails, and the plugin then refuses the request.
    serde_json::to_value(Envelope::new(request, LogLevel::Warn)).unwrap_or_default()
}

/// Every file at or under `path`, sorted.
pub fn files_under(path: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(path).follow_links(true).into_iter().flatten();
    let mut files: Vec<_> = entries.filter(|entry| entry.file_type().is_file()).map(|e| e.into_path()).collect();
    files.sort();
    files
}

pub fn require(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(detail()) }
}

pub fn describe(error: &Error) -> String {
    format!("the error {} ({})", serde_json::json!(error.kind), error.message)
}

impl Answer {
    /// The plugin's error, if the call kept to the protocol.
    pub(crate) fn error(&self) -> Verdict<Option<&Error>> {
        Ok(self.outcome.as_ref()?.as_ref().err())
    }

    pub(crate) fn reply<T: DeserializeOwned>(&self) -> Verdict<T> {
        let reply = self.outcome.as_ref()?.as_ref().map_err(describe)?;
        T::deserialize(reply).map_err(|error| format!("the reply is malformed: {error}"))
    }
}
