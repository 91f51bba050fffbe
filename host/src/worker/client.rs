//! The parent's end of the pipe: starts a worker, listens to it, and says how it died.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::Decoder;
use wmk_plugin_api::LogLevel;

use super::{ARGUMENT, Ending, JobFile, Launch, Line, Running, Task, Update, breach};
use crate::store::hardware;
use crate::system::cleanup::{Process, Scratch};
use crate::system::threads::lock;
use crate::system::{logging, resources};

pub(super) const WORK_FOLDER: &str = "work";
const MAX_LINE_BYTES: u64 = 1 << 30;
/// How much of the end of the vendor's output is kept.
const LOG_BYTES: usize = 1 << 18;
const POLL: Duration = Duration::from_millis(200);
/// How long a worker that has finished, or closed its pipe, gets to exit.
const EXIT_GRACE: Duration = Duration::from_secs(10);

/// A running worker. Dropping it kills the process and deletes its scratch folder.
pub struct Worker {
    // Declared before `scratch`, since Windows can't delete a folder that a process is in.
    process: Process,
    lines: Receiver<io::Result<Line>>,
    output: Arc<Mutex<VecDeque<u8>>>,
    output_reader: JoinHandle<()>,
    timeout: Duration,
    /// When the import under way began, once it has sent a profile.
    import_started: Option<Instant>,
    has_crashed: bool,
    /// The file that takes its output, in place of the pipe.
    log: Option<std::path::PathBuf>,
    scratch: Scratch,
}

impl Worker {
    /// Starts the task that `task` makes from the worker's working directory. `timeout` holds for each update, and
    /// for all the profiles of one import together.
    pub fn start(launch: &Launch, timeout: Duration, task: impl FnOnce(&Path) -> Task) -> Result<Self> {
        Self::start_with(launch, timeout, task, |_| {})
    }

    /// As [`start`](Self::start), but `adjust` may change the process's directory and environment.
    pub fn start_with(
        launch: &Launch,
        timeout: Duration,
        task: impl FnOnce(&Path) -> Task,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        Self::start_in(Scratch::new()?, launch, timeout, task, adjust)
    }

    /// Like [`start`](Self::start), but the process's output goes to a file, whose path `task` gets too.
    pub fn start_logged(launch: &Launch, timeout: Duration, task: impl FnOnce(&Path, &Path) -> Task) -> Result<Self> {
        let scratch = Scratch::new()?;
        let log = scratch.path().join("output.log");
        let open = || {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(&log)
                .map_err(|error| resources::unwritable(&log, &error))
        };
        let (stdout, stderr) = (open()?, open()?);
        let worker = Self::start_in(
            scratch,
            launch,
            timeout,
            |work_dir| task(work_dir, &log),
            |it| _ = it.stdout(stdout).stderr(stderr),
        )?;
        Ok(Self { log: Some(log), ..worker })
    }

    fn start_in(
        scratch: Scratch,
        launch: &Launch,
        timeout: Duration,
        task: impl FnOnce(&Path) -> Task,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let work_dir = scratch.folder(WORK_FOLDER)?;
        let job_file = scratch.path().join("job.json");
        let job = JobFile { library: launch.library.clone(), verbosity: logging::verbosity(), task: task(&work_dir) };
        tracing::debug!("starting a worker for {}", launch.library.display());
        let json = serde_json::to_vec(&job)
            .map_err(|error| Error::usage(format!("cannot pass a path to the plugin ({error}); rename the file")))?;
        std::fs::write(&job_file, json).map_err(|error| resources::unwritable(&job_file, &error))?;

        let (process, updates, vendor_output) = spawn(&job_file, &work_dir, |command| {
            launch.apply(command);
            adjust(command);
        })
        .map_err(|error| Error::failed(format!("cannot start a worker process: {error}")))?;
        let (sender, lines) = sync_channel(16);
        std::thread::spawn(move || read_lines(updates, &sender));
        let output = Arc::<Mutex<VecDeque<u8>>>::default();
        let tail = Arc::clone(&output);
        let output_reader = std::thread::spawn(move || keep_tail(vendor_output, &tail));
        Ok(Self {
            process,
            lines,
            output,
            output_reader,
            timeout,
            import_started: None,
            has_crashed: false,
            log: None,
            scratch,
        })
    }

    /// As dropping it, but sooner. Only for a worker that holds no device, which the next one might need.
    pub fn dismiss(self) {
        self.process.dismiss();
    }

    /// Lets it exit by itself.
    pub fn wait(&self) -> Option<ExitStatus> {
        let started = Instant::now();
        let mut status = None;
        // The reader ends with the process, and has the last words of one that crashed.
        while started.elapsed() < status.map_or(EXIT_GRACE, |_| POLL) {
            status = self.process.status();
            if status.is_some() && self.output_reader.is_finished() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        status
    }

    fn vendor_output(&self) -> String {
        if let Some(log) = self.log.as_ref().and_then(|log| std::fs::read(log).ok()) {
            return String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_BYTES)..]).into_owned();
        }
        String::from_utf8_lossy(lock(&self.output).make_contiguous()).into_owned()
    }

    fn died(&mut self) -> Error {
        self.has_crashed = true;
        let how = self.wait().map_or_else(|| "it closed its pipe".to_owned(), |status| status.to_string());
        self.with_output(format!("the plugin crashed ({how}); run again with -vv, and report this to its author"))
    }

    fn with_output(&self, message: String) -> Error {
        let output = self.vendor_output();
        logging::to_console(LogLevel::Debug, output.trim_end());
        let mut last: Vec<&str> = output.lines().rev().filter(|line| !line.trim().is_empty()).take(5).collect();
        last.dedup();
        let heading = (!last.is_empty()).then(|| "its last output:".to_owned());
        heading
            .into_iter()
            .chain(last.iter().rev().map(|line| format!("  {line:.300}")))
            .fold(Error::failed(message), Error::advise)
    }
}

impl Running for Worker {
    fn next(&mut self) -> Result<Option<Update>> {
        let started = self.import_started.take().unwrap_or_else(Instant::now);
        let mut was_dead = false;
        loop {
            match self.lines.recv_timeout(POLL.min(self.timeout)) {
                Ok(Ok(Line::Update(Update::Profile(_)))) if started.elapsed() > self.timeout => {}
                Ok(Ok(Line::Update(update))) => {
                    self.import_started = matches!(update, Update::Profile(_)).then_some(started);
                    return Ok(Some(update));
                }
                Ok(Ok(Line::Log(level, message))) => logging::to_console(level, &message),
                Ok(Ok(Line::End(outcome, timings))) => {
                    logging::adopt(timings);
                    logging::to_console(LogLevel::Debug, self.vendor_output().trim_end());
                    return outcome.map(|()| None);
                }
                Ok(Err(error)) => return Err(breach(format!("its worker sent a line that is not an update: {error}"))),
                Err(RecvTimeoutError::Disconnected) => return Err(self.died()),
                // A process that vendor code started may hold the pipe open after the worker has died.
                Err(RecvTimeoutError::Timeout) if was_dead => return Err(self.died()),
                // One that ended well has sent everything, though a long line may still be being parsed.
                Err(RecvTimeoutError::Timeout) => was_dead = self.process.status().is_some_and(|end| !end.success()),
            }
            if started.elapsed() > self.timeout {
                let seconds = self.timeout.as_secs_f64();
                let message = format!(
                    "the plugin timed out after {seconds} s, and was stopped; if it is only slow, raise --timeout"
                );
                return Err(self.with_output(message));
            }
        }
    }

    fn ending(&self) -> Ending {
        let death = self.wait().filter(|_| self.has_crashed).and_then(resources::trouble_of);
        let trouble = resources::check_room(self.scratch.path()).err().or(death);
        Ending { has_crashed: self.has_crashed, trouble, output: self.vendor_output() }
    }
}

fn spawn(
    job_file: &Path,
    work_dir: &Path,
    adjust: impl FnOnce(&mut Command),
) -> io::Result<(Process, PipeReader, PipeReader)> {
    let (updates, update_writer) = io::pipe()?;
    // A large profile then comes in a few turns. A refusal only leaves it slower.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&updates, 1 << 20);
    let (output, output_writer) = io::pipe()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ARGUMENT).arg(job_file).current_dir(work_dir);
    command.stdin(update_writer).stdout(output_writer.try_clone()?).stderr(output_writer);
    command.envs(hardware::stand_in_tree().map(|tree| (hardware::DEVICE_TREE, tree)));
    adjust(&mut command);
    Ok((Process::spawn(&mut command)?, updates, output))
}

fn read_lines(pipe: PipeReader, sender: &SyncSender<io::Result<Line>>) {
    let mut reader = BufReader::with_capacity(1 << 16, pipe);
    let mut line = Vec::new();
    let mut profiles = Decoder::default();
    // A line with no end is a worker that died while writing it.
    while (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        if line.len() > 1
            && let Some(decoded) = Line::decode(&line, &mut profiles).transpose()
            && sender.send(decoded).is_err()
        {
            return;
        }
        line.clear();
    }
}

fn keep_tail(mut pipe: PipeReader, tail: &Mutex<VecDeque<u8>>) {
    let mut buffer = [0; 1 << 13];
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        let mut tail = lock(tail);
        tail.extend(&buffer[..length]);
        let excess = tail.len().saturating_sub(LOG_BYTES);
        tail.drain(..excess);
    }
}
