//! The worker's end of the pipe.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use wmk_analysis::error::{Result, Status};
use wmk_plugin_api::LogLevel;

use super::loader::Loaded;
use super::{JobFile, Line, Task, Update, conformance, import, measure, tensors};
use crate::system::threads::lock;
use crate::system::{console, logging, os, threads};

const HEARTBEAT: Duration = Duration::from_millis(250);
/// A plugin that logs without end must not fill the user's terminal.
const MAX_LOG_LINES: u32 = 10_000;

struct Link {
    pipe: Mutex<File>,
    job_file: PathBuf,
}

static LINK: OnceLock<Link> = OnceLock::new();

/// Does the job in `job_file`.
pub fn serve(job_file: &Path) -> ExitCode {
    let job = match connect(job_file) {
        Ok(job) => job,
        Err(error) => {
            console::error(&format!("this command is for wmk's own use ({error}); see `wmk --help`"));
            return ExitCode::from(Status::Usage as u8);
        }
    };
    #[cfg(windows)]
    os::fail_without_dialogs();
    logging::start(job.verbosity, log);
    // Writing is how a worker finds out that wmk was killed.
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT);
            write(b"\n");
        }
    });
    let outcome = perform(&job.library, job.task);
    send_line(Line::End(outcome, logging::take_timings()));
    ExitCode::SUCCESS
}

fn connect(job_file: &Path) -> io::Result<JobFile> {
    let job = serde_json::from_slice(&std::fs::read(job_file)?)?;
    #[cfg(unix)]
    let pipe = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?;
    #[cfg(windows)]
    let pipe = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?;
    LINK.get_or_init(|| Link { pipe: Mutex::new(pipe.into()), job_file: job_file.to_owned() });
    Ok(job)
}

fn perform(library: &Path, task: Task) -> Result<()> {
    let open = || Loaded::open(library);
    match task {
        Task::Call(request) => send(Update::Reply(open()?.ask(request)?)),
        Task::CallEach(request, others) => {
            let plugins = others.iter().map(|library| Loaded::open(library));
            let plugins: Vec<_> = [open()].into_iter().chain(plugins).collect::<Result<_>>()?;
            let answers = threads::map(&plugins, |plugin| plugin.ask::<serde_json::Value>(request.clone()));
            send(Update::Reply(answers.into_iter().collect::<Result<_>>()?));
        }
        Task::Import(task) => import::run(&open()?, task)?,
        Task::Measure(task) => measure::run(&open()?, task)?,
        Task::Tensors(task) => tensors::run(&open()?, task)?,
        Task::Conformance(process) => send(Update::Transcript(conformance::perform(library, &process))),
    }
    Ok(())
}

pub(super) fn send(update: Update) {
    send_line(Line::Update(update));
}

fn log(level: LogLevel, message: &str) {
    static LINES: AtomicU32 = AtomicU32::new(0);
    if LINES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n < MAX_LOG_LINES).then_some(n + 1)).is_ok() {
        send_line(Line::Log(level, message.to_owned()));
    }
}

fn send_line(line: Line) {
    line.encode(write);
}

fn write(line: &[u8]) {
    let Some(link) = LINK.get() else { return };
    if lock(&link.pipe).write_all(line).is_err() {
        // Nobody is left to delete the scratch folder, which is known by the worker's running in it.
        let scratch = link
            .job_file
            .parent()
            .filter(|scratch| std::env::current_dir().is_ok_and(|dir| dir == scratch.join(super::client::WORK_FOLDER)));
        let _ = scratch.map(std::fs::remove_dir_all);
        os::exit_at_once(Status::Failed as i32);
    }
}
