//! Runs Python or an installer to its end, shows its progress, and keeps its output for an error message.

use std::fs::File;
use std::io::{self, Read};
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
    /// `None` if it was stopped for its silence.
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

/// Runs `command` in `folder`, which also takes its temporary files. `python -m` and `-c` import from the working
/// directory, so that must not be the user's.
pub fn supervise(command: &mut Command, folder: &Path, title: &str, timeout: Duration) -> io::Result<Ending> {
    watch(command, folder, timeout, &console::progress(title.to_owned()), || false)
}

/// As [`supervise`], for a silent download of `size` bytes. The largest file in `folder` tells how far it has come.
pub fn supervise_download(command: &mut Command, folder: &Path, size: u64, timeout: Duration) -> io::Result<Ending> {
    let bar = fetch::progress(Some(size)).with_message("Downloading");
    watch(command, folder, timeout, &bar, || {
        let files = walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata());
        let grown = files.map(|file| file.len()).max().filter(|&largest| largest > bar.position());
        grown.inspect(|&largest| bar.set_position(largest)).is_some()
    })
}

fn watch(
    command: &mut Command,
    folder: &Path,
    timeout: Duration,
    spinner: &ProgressBar,
    has_advanced: impl Fn() -> bool,
) -> io::Result<Ending> {
    let log_path = folder.join("output.log");
    let log = File::create(&log_path)?;
    command.current_dir(folder).envs(["TMPDIR", "TEMP", "TMP"].map(|name| (name, folder)));
    // Nothing is ever written here. A script reads the pipe's end as a sign that wmk was killed.
    let (lifeline, _held_open) = io::pipe()?;
    let process = Process::spawn(command.stdin(lifeline).stdout(log.try_clone()?).stderr(log))?;
    let mut log = File::open(&log_path)?;
    let mut output = Vec::new();
    let mut shown = 0;
    let mut last_heard = Instant::now();
    let mut last_shown = Instant::now();
    loop {
        let status = process.status();
        if log.read_to_end(&mut output)? > 0 || has_advanced() {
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
        if status.is_some() || last_heard.elapsed() > timeout {
            return Ok(Ending { status, output: String::from_utf8_lossy(&output).into_owned() });
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Without a terminal there is no spinner, and a log should still show where the minutes go. Returns the time.
fn log_progress(spinner: &ProgressBar) -> Instant {
    if spinner.is_hidden() {
        console::note(&format!("  {} (at {} s)", spinner.message(), spinner.elapsed().as_secs()));
    }
    Instant::now()
}
