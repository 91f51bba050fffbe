//! What must not outlive wmk: its workers and its temporary folders.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::error::{Error, Result};

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub struct Leftovers {
    children: Vec<Weak<Mutex<Child>>>,
    folders: Vec<PathBuf>,
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { children: Vec::new(), folders: Vec::new() });

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Cleans up and exits on Ctrl-C, or when asked to terminate.
pub fn on_interrupt() {
    // Without a handler, workers still notice that wmk is gone and end themselves.
    let _ = ctrlc::set_handler(|| {
        // The lock is never released, so no other thread can start a worker or report this one's death.
        let leftovers = lock(&LEFTOVERS);
        for child in leftovers.children.iter().filter_map(Weak::upgrade) {
            stop(&mut lock(&child));
        }
        for folder in &leftovers.folders {
            let _ = std::fs::remove_dir_all(folder);
        }
        crate::console::note("\ninterrupted");
        std::process::exit(INTERRUPTED);
    });
}

/// Runs `step` to its end even if Ctrl-C comes meanwhile. It must not make or drop anything of this module.
pub fn uninterrupted<T>(step: impl FnOnce(&mut Leftovers) -> T) -> T {
    step(&mut lock(&LEFTOVERS))
}

fn stop(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// A child process that is killed when dropped.
pub struct Process(Arc<Mutex<Child>>);

impl Process {
    pub fn spawn(command: &mut Command) -> std::io::Result<Self> {
        let mut leftovers = lock(&LEFTOVERS);
        let child = Arc::new(Mutex::new(command.spawn()?));
        leftovers.children.retain(|child| child.strong_count() > 0);
        leftovers.children.push(Arc::downgrade(&child));
        Ok(Self(child))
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

/// A folder that is deleted when dropped, unless it is kept.
pub struct Scratch {
    path: PathBuf,
    is_kept: bool,
}

impl Scratch {
    /// A new folder among the system's temporary files.
    pub fn new() -> Result<Self> {
        Self::within(&std::env::temp_dir(), "wmk-")
    }

    /// A new folder in `parent`, with a name that begins with `prefix`.
    pub fn within(parent: &Path, prefix: &str) -> Result<Self> {
        let mut leftovers = lock(&LEFTOVERS);
        let path = std::fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(prefix).tempdir_in(dunce::canonicalize(parent)?))
            .map_err(|error| Error::unwritable(parent, error))?
            .keep();
        leftovers.folders.push(path.clone());
        Ok(Self { path, is_kept: false })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder inside it.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        std::fs::create_dir_all(&path).map_err(|error| Error::unwritable(&path, error))?;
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
        if !self.is_kept {
            let _ = std::fs::remove_dir_all(&self.path);
        }
        lock(&LEFTOVERS).folders.retain(|folder| *folder != self.path);
    }
}
