//! Runs Python or an installer, shows its progress, and keeps its output for an error message.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use wmk_analysis::prose::harmless;

use crate::store::fetch;
use crate::system::cleanup::Process;
use crate::system::console;

/// How a script of wmk's announces a step.
const STEP_PREFIX: &str = "wmk-step: ";
/// How pip and uv announce theirs.
const INSTALLER_STEPS: [&str; 2] = ["Downloading ", "Installing "];

const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub struct Ending {
    /// `None` if it still runs.
    status: Option<ExitStatus>,
    output: String,
}

impl Ending {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Completes a sentence about the step.
    pub fn describe(&self) -> String {
        match self.status {
            Some(status) => format!("failed ({status})"),
            None => "was silent for longer than --timeout".to_owned(),
        }
    }

    pub fn last_lines(&self) -> String {
        const SHOWN: usize = 5;
        let lines: Vec<&str> = self.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let shown = lines[lines.len().saturating_sub(SHOWN)..].iter().map(|line| format!("| {line:.300}"));
        if lines.is_empty() { "It printed nothing.".to_owned() } else { shown.collect::<Vec<_>>().join("\n") }
    }
}

/// Runs `command` to its end.
pub fn supervise(command: &mut Command, folder: &Path, title: &str, timeout: Duration) -> io::Result<Ending> {
    Supervised::start(command, folder)?.watch(timeout, &console::progress(title.to_owned()), || Sign::None)
}

/// As [`supervise`], for a silent download of `size` bytes. The largest file in `folder` tells how far it has come.
pub fn supervise_download(command: &mut Command, folder: &Path, size: u64, timeout: Duration) -> io::Result<Ending> {
    let bar = fetch::progress(Some(size)).with_message("Downloading");
    Supervised::start(command, folder)?.watch(timeout, &bar, || {
        let files = walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata());
        let grown = files.map(|file| file.len()).max().filter(|&largest| largest > bar.position());
        grown.inspect(|&largest| bar.set_position(largest)).map_or(Sign::None, |_| Sign::Progress)
    })
}

/// What a process shows of its work, apart from its output.
#[derive(PartialEq)]
pub enum Sign {
    None,
    Progress,
    Done,
}

/// A process that is killed when dropped.
pub struct Supervised {
    process: Process,
    /// Its standard input. A script reads the pipe's end as a sign that wmk was killed.
    lifeline: PipeWriter,
    log: File,
}

impl Supervised {
    /// Starts `command` in `folder`, which also takes its temporary files. `python -m` and `-c` import from the working
    /// directory, so that must not be the user's.
    pub fn start(command: &mut Command, folder: &Path) -> io::Result<Self> {
        let log_path = folder.join("output.log");
        let log = File::create(&log_path)?;
        command.current_dir(folder).envs(["TMPDIR", "TEMP", "TMP"].map(|name| (name, folder)));
        let (input, lifeline) = io::pipe()?;
        let process = Process::spawn(command.stdin(input).stdout(log.try_clone()?).stderr(log))?;
        Ok(Self { process, lifeline, log: File::open(&log_path)? })
    }

    /// Sends it a byte. If it has died, [`Self::watch`] tells how.
    pub fn wake(&mut self) {
        _ = self.lifeline.write_all(b"\n");
    }

    /// Waits until it ends, is done, or has been silent for `timeout`.
    pub fn watch(&mut self, timeout: Duration, spinner: &ProgressBar, look: impl Fn() -> Sign) -> io::Result<Ending> {
        let mut output = Vec::new();
        let mut shown = 0;
        let mut last_heard = Instant::now();
        let mut last_shown = Instant::now();
        loop {
            let status = self.process.status();
            let sign = look();
            if self.log.read_to_end(&mut output)? > 0 || sign == Sign::Progress {
                last_heard = Instant::now();
            }
            let whole_lines = output.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            for line in String::from_utf8_lossy(&output[shown..whole_lines]).lines().map(str::trim) {
                tracing::debug!("{line}");
                match line.strip_prefix(STEP_PREFIX) {
                    Some(step) => {
                        spinner.set_message(harmless(step).into_owned());
                        last_shown = log_progress(spinner);
                    }
                    None if INSTALLER_STEPS.iter().any(|start| line.starts_with(start)) => {
                        spinner.set_message(format!("{:.70}", harmless(line)));
                    }
                    None => {}
                }
            }
            shown = whole_lines;
            if last_shown.elapsed() > LONGEST_SILENCE {
                last_shown = log_progress(spinner);
            }
            if status.is_some() || sign == Sign::Done || last_heard.elapsed() > timeout {
                return Ok(Ending { status, output: String::from_utf8_lossy(&output).into_owned() });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Without a terminal there is no spinner, and a log should still show where the minutes go. Returns the time.
fn log_progress(spinner: &ProgressBar) -> Instant {
    if spinner.is_hidden() {
        console::note(&format!("  {} (at {} s)", spinner.message(), spinner.elapsed().as_secs()));
    }
    Instant::now()
}
