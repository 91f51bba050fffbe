//! Captures that come through a pipe. Plugins read a file more than once, so its content is saved first.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};

use crate::system::cleanup::Scratch;
use crate::system::staged;

const MAX_BYTES: u64 = 16 << 30;
/// Opening a named pipe waits for a writer, and there may never be one.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(3);

/// The paths, with a saved copy in place of each pipe, and the folder that holds the copies.
pub fn spool(paths: &[PathBuf], timeout: Duration) -> Result<(Vec<PathBuf>, Option<Scratch>)> {
    let scratch = paths.iter().any(|path| is_pipe(path)).then(Scratch::new).transpose()?;
    let saved = |(index, path): (usize, &PathBuf)| match scratch.as_ref().filter(|_| is_pipe(path)) {
        Some(scratch) => {
            let copy = scratch.folder(&index.to_string())?.join(path.file_name().unwrap_or("pipe".as_ref()));
            save(path, &copy, timeout).map(|()| copy).map_err(|error| Error::unreadable(path, error))
        }
        None => Ok(path.clone()),
    };
    Ok((paths.iter().enumerate().map(saved).collect::<Result<_>>()?, scratch))
}

fn is_pipe(path: &Path) -> bool {
    #[cfg(unix)]
    let is_stream = |file: std::fs::Metadata| std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type());
    #[cfg(not(unix))]
    let is_stream = |_| true;
    staged::is_special(path) && path.metadata().is_ok_and(is_stream)
}

fn save(pipe: &Path, copy: &Path, timeout: Duration) -> io::Result<()> {
    let (sender, steps) = mpsc::channel();
    let (pipe, mut copy) = (pipe.to_owned(), File::create(copy)?);
    std::thread::spawn(move || {
        let copied = File::open(pipe).and_then(|source| {
            let _ = sender.send(Ok(0));
            io::copy(&mut source.take(MAX_BYTES + 1), &mut copy)
        });
        let _ = sender.send(copied);
    });
    steps
        .recv_timeout(WAIT_FOR_WRITER)
        .map_err(|_| io::Error::other("it is a pipe, and nothing is writing to it"))??;
    match steps
        .recv_timeout(timeout)
        .map_err(|_| io::Error::other("it is a pipe that didn't end; raise --timeout"))??
    {
        ..=MAX_BYTES => Ok(()),
        _ => Err(io::Error::other("the pipe holds over 16 GiB; save it to a file first")),
    }
}
