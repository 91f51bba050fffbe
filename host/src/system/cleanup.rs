//! What must not outlive wmk: its workers and its temporary folders.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use wmk_analysis::error::Result;

use super::resources;
use super::threads::lock;

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

const SCRATCH_PREFIX: &str = "wmk-scratch-";
/// A leftover this young may belong to a wmk that has just made it, and not yet locked it.
const YOUNGEST_LEFTOVER: Duration = Duration::from_secs(2);

static WINDS_DOWN: AtomicBool = AtomicBool::new(false);
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Leftovers {
    children: Vec<Weak<Mutex<Child>>>,
    folders: Vec<PathBuf>,
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { children: Vec::new(), folders: Vec::new() });

/// Cleans up and exits on Ctrl-C, or when asked to terminate.
pub fn on_interrupt() {
    // Without a handler, workers still notice that wmk is gone and end themselves.
    let _ = ctrlc::set_handler(|| {
        let leftovers = lock(&LEFTOVERS);
        let is_first = !IS_INTERRUPTED.swap(true, Ordering::SeqCst);
        leftovers.stop_children();
        if !(is_first && WINDS_DOWN.load(Ordering::SeqCst)) {
            exit_interrupted(&leftovers);
        }
    });
}

/// For a wmk whose caller is gone. Stops the workers, gives the main thread `grace` to end by itself, and exits.
pub fn abandon(grace: Duration) {
    IS_INTERRUPTED.store(true, Ordering::SeqCst);
    lock(&LEFTOVERS).stop_children();
    std::thread::sleep(grace);
    exit_interrupted(&lock(&LEFTOVERS));
}

impl Leftovers {
    fn stop_children(&self) {
        self.children.iter().filter_map(Weak::upgrade).for_each(|child| stop(&mut lock(&child)));
    }
}

/// The lock is never released, so no other thread can start a worker or report one's death.
fn exit_interrupted(leftovers: &Leftovers) -> ! {
    leftovers.stop_children();
    for folder in &leftovers.folders {
        let _ = std::fs::remove_dir_all(folder);
    }
    crate::system::console::note("\ninterrupted");
    std::process::exit(INTERRUPTED);
}

/// From now on the first Ctrl-C only stops the workers, so that the command can keep what it has. The command must
/// watch [`is_interrupted`], and end with [`exit_if_interrupted`].
pub fn wind_down_on_interrupt() {
    WINDS_DOWN.store(true, Ordering::SeqCst);
}

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::SeqCst)
}

pub fn exit_if_interrupted() {
    if is_interrupted() {
        exit_interrupted(&lock(&LEFTOVERS));
    }
}

/// Deletes what killed runs left in `folder`: the entries whose names `is_ours` accepts, and that nobody has locked.
pub fn sweep(folder: &Path, is_ours: impl Fn(&str) -> bool) {
    for entry in
        folder.read_dir().into_iter().flatten().flatten().filter(|it| it.file_name().to_str().is_some_and(&is_ours))
    {
        let Ok(metadata) = entry.metadata() else { continue };
        let is_old = metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > YOUNGEST_LEFTOVER));
        let is_free = |path: PathBuf| File::open(path).is_ok_and(|file| file.try_lock().is_ok());
        if is_old && metadata.is_dir() && is_free(lock_path(&entry.path())) {
            let _ = std::fs::remove_dir_all(entry.path());
        } else if is_old && metadata.is_file() && is_free(entry.path()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Deletes the [`Scratch`] folders that killed runs left in `parent`.
pub fn sweep_scratch(parent: &Path) {
    sweep(parent, |name| name.starts_with(SCRATCH_PREFIX));
}

/// Windows can't lock a folder, so there a file in it stands for it.
fn lock_path(folder: &Path) -> PathBuf {
    if cfg!(windows) { folder.join(".wmk-lock") } else { folder.to_owned() }
}

/// Runs `step` to its end even if Ctrl-C comes meanwhile. It must not make or drop anything of this module.
pub fn uninterrupted<T>(step: impl FnOnce(&mut Leftovers) -> T) -> T {
    step(&mut lock(&LEFTOVERS))
}

fn stop(child: &mut Child) {
    kill(child);
    let _ = child.wait();
}

/// Also ends whatever the child has started, such as pip under a launcher.
fn kill(child: &mut Child) {
    // Until the child has been waited for, its id can't be another group's.
    #[cfg(unix)]
    if matches!(child.try_wait(), Ok(None)) {
        let _ =
            rustix::process::kill_process_group(rustix::process::Pid::from_child(child), rustix::process::Signal::KILL);
    }
    let _ = child.kill();
}

/// A child process that is killed when dropped.
pub struct Process(Arc<Mutex<Child>>);

impl Process {
    pub fn spawn(command: &mut Command) -> std::io::Result<Self> {
        // In a group of its own, it doesn't get the terminal's Ctrl-C, so that isn't taken for a crash.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            command,
            windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP,
        );
        let mut leftovers = lock(&LEFTOVERS);
        let child = match command.spawn() {
            // On a busy machine, Wine now and then fails to start a process, with ERROR_INTERNAL_ERROR.
            Err(error) if cfg!(windows) && error.raw_os_error() == Some(1359) => command.spawn(),
            first_try => first_try,
        };
        let child = Arc::new(Mutex::new(child?));
        leftovers.children.retain(|child| child.strong_count() > 0);
        leftovers.children.push(Arc::downgrade(&child));
        Ok(Self(child))
    }

    /// Waits for it to end, and calls `meanwhile` every so often.
    pub fn wait(&self, mut meanwhile: impl FnMut()) -> std::process::ExitStatus {
        loop {
            if let Some(status) = self.status() {
                return status;
            }
            meanwhile();
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Kills it, but doesn't wait while the system takes its memory back, which takes milliseconds.
    pub fn dismiss(self) {
        // Windows can't delete a folder that a process is still in.
        if cfg!(unix) {
            kill(&mut lock(&self.0));
            super::threads::drop_aside(self);
        }
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<std::process::ExitStatus> {
        uninterrupted(|_| lock(&self.0).try_wait().ok().flatten())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        stop(&mut lock(&self.0));
    }
}

/// Makes folders that only their owner can enter. On Windows, those under the user's profile are so already.
pub fn private_builder() -> tempfile::Builder<'static, 'static> {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder
}

/// Makes a lasting folder that only its owner can enter, unless it exists. Its parents get the usual permissions.
pub fn create_private(folder: &Path) -> Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    builder.recursive(true);
    let parents = folder.parent().map_or(Ok(()), |parent| builder.create(parent));
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    parents.and_then(|()| builder.create(folder)).map_err(|error| resources::unwritable(folder, &error))
}

/// A folder that is deleted when dropped, unless it is kept.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    is_kept: bool,
    /// Tells [`sweep`] that the folder is in use.
    lock: Option<File>,
}

impl Scratch {
    /// A new folder among the system's temporary files.
    pub fn new() -> Result<Self> {
        Self::locked_in(&std::env::temp_dir())
    }

    /// A new folder in `parent`, which [`sweep_scratch`] deletes should this process be killed.
    pub fn locked_in(parent: &Path) -> Result<Self> {
        let mut scratch = Self::within(parent, SCRATCH_PREFIX)?;
        let opened = if cfg!(windows) { File::create(lock_path(&scratch.path)) } else { File::open(&scratch.path) };
        scratch.lock = opened.ok().filter(|file| file.lock().is_ok());
        Ok(scratch)
    }

    /// A new folder in `parent`, with a name that begins with `prefix`. Only its owner can enter it, since it may get
    /// copies of private models and samples.
    pub fn within(parent: &Path, prefix: &str) -> Result<Self> {
        Self::make(private_builder().prefix(prefix), parent)
    }

    /// As [`within`](Self::within), for results that the user will keep, and so with their usual permissions.
    pub fn for_results(parent: &Path, prefix: &str) -> Result<Self> {
        Self::make(tempfile::Builder::new().prefix(prefix), parent)
    }

    fn make(builder: &tempfile::Builder, parent: &Path) -> Result<Self> {
        let mut leftovers = lock(&LEFTOVERS);
        let path = std::fs::create_dir_all(parent)
            .and_then(|()| builder.tempdir_in(dunce::canonicalize(parent)?))
            .map_err(|error| resources::unwritable(parent, &error))?
            .keep();
        leftovers.folders.push(path.clone());
        Ok(Self { path, is_kept: false, lock: None })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder inside it.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        std::fs::create_dir_all(&path).map_err(|error| resources::unwritable(&path, &error))?;
        Ok(path)
    }

    /// Spares the folder from now on, within [`uninterrupted`].
    pub fn keep(&mut self, leftovers: &mut Leftovers) {
        leftovers.folders.retain(|folder| *folder != self.path);
        self.is_kept = true;
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.lock = None;
        if !self.is_kept {
            let _ = std::fs::remove_dir_all(&self.path);
        }
        lock(&LEFTOVERS).folders.retain(|folder| *folder != self.path);
    }
}
