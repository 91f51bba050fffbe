//! The process on this machine that leads to the far one: ssh, or Wine.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::system::console;
use crate::system::threads::lock;

/// How long the far side gets to clean up and exit, once its input is closed.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// A login's banner is no longer than this.
const MAX_TEXT_BYTES: u64 = 1 << 20;
const SHOWN_LINES: usize = 5;

/// A process that still speaks in lines of text.
pub struct Peer {
    // Declared first, since closing the input is what ends the process.
    pub input: ChildStdin,
    output: BufReader<ChildStdout>,
    process: Process,
}

/// Dropping it waits for the process, and kills one that lingers.
pub struct Process {
    child: Arc<Mutex<Child>>,
    /// What it has written to standard error. None once that is passed on to the user instead.
    complaints: Arc<Mutex<Option<Vec<String>>>>,
    complaint_reader: JoinHandle<()>,
}

/// How a peer ended before it was linked.
pub struct Refusal {
    pub status: Option<i32>,
    /// The end of its standard error.
    pub words: String,
}

impl Peer {
    /// It stays in wmk's process group, so that ssh may ask for a password at the terminal.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let complaints = Arc::new(Mutex::new(Some(Vec::new())));
        let kept = Arc::clone(&complaints);
        let complaint_reader = std::thread::spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).trim_end().to_owned();
                match &mut *lock(&kept) {
                    Some(lines) => lines.push(line),
                    None => console::note(&line),
                }
            }
        });
        let process = Process { child: Arc::new(Mutex::new(child)), complaints, complaint_reader };
        Ok(Self { input, output: BufReader::new(output), process })
    }

    /// A failed write shows as the end of the output.
    pub fn say(&mut self, line: &str) {
        let _ = writeln!(self.input, "{line}");
    }

    /// Its lines, up to and with the first that begins with one of `starts`. None if it ends or times out before.
    pub fn lines_until(&mut self, starts: &[&str], timeout: Duration) -> Option<Vec<String>> {
        let (_still_reading, done) = channel::<()>();
        let child = Arc::clone(&self.process.child);
        std::thread::spawn(move || {
            if done.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                let _ = lock(&child).kill();
            }
        });
        let mut lines = Vec::new();
        for line in (&mut self.output).take(MAX_TEXT_BYTES).split(b'\n') {
            let line = lines.push_mut(String::from_utf8_lossy(&line.ok()?).trim().to_owned());
            if starts.iter().any(|start| line.starts_with(start)) {
                return Some(lines);
            }
        }
        None
    }

    pub fn refusal(self) -> Refusal {
        let Self { input, process, .. } = self;
        drop(input);
        let status = process.wait();
        let lines = lock(&process.complaints).take().unwrap_or_default();
        let said: Vec<_> = lines.iter().filter(|line| !line.is_empty()).map(|line| format!("| {line:.300}")).collect();
        Refusal { status, words: said[said.len().saturating_sub(SHOWN_LINES)..].join("\n") }
    }

    /// Call it once the far wmk has greeted.
    pub fn link(self) -> (Link, Process) {
        lock(&self.process.complaints).take().into_iter().flatten().for_each(|line| tracing::info!("{line}"));
        let child = Arc::clone(&self.process.child);
        // A write to a link that is dead would wait for ever.
        let link = Link::new(self.output, self.input, move || _ = lock(&child).kill());
        (link, self.process)
    }
}

impl Process {
    /// Its exit status, unless it had to be killed.
    fn wait(&self) -> Option<i32> {
        let started = Instant::now();
        let has_ended = || !matches!(lock(&self.child).try_wait(), Ok(None));
        // A process that it left behind, such as ssh's shared connection, may hold standard error open.
        let is_heard_out = || self.complaint_reader.is_finished() || started.elapsed() > Duration::from_millis(200);
        while !(has_ended() && is_heard_out()) && started.elapsed() < EXIT_GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
        let mut child = lock(&self.child);
        let _ = child.kill();
        child.wait().ok()?.code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.wait();
    }
}
