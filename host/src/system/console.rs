//! Standard output, which takes results, and standard error, which takes everything else.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::harmless;

/// Writes a result. Colours are removed unless it goes to a terminal, and a reader that stops early is no error.
pub fn print(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    print_to(anstream::stdout().lock(), content)
}

/// Writes a result that has no colours, byte for byte.
pub fn print_plain(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    print_to(io::stdout().lock(), content)
}

fn print_to(stream: impl Write, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stream);
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::usage(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn note(text: &str) {
    labelled("", Style::new(), text);
}

pub fn warn(text: &str) {
    labelled("warning: ", AnsiColor::Yellow.on_default().bold(), text);
}

/// For a warning that both sides of a comparison, or every setting of a sweep, would give in the same words.
pub fn warn_once(text: &str) {
    if is_new(text) {
        warn(text);
    }
}

pub fn note_once(text: &str) {
    if is_new(text) {
        note(text);
    }
}

fn is_new(text: &str) -> bool {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    SAID.lock().is_ok_and(|mut said| said.insert(text.to_owned()))
}

pub fn error(text: &str) {
    labelled("error: ", AnsiColor::Red.on_default().bold(), text);
}

fn labelled(label: &str, style: Style, text: &str) {
    let lines: Vec<_> = text.lines().map(harmless).collect();
    let text = lines.join(if label.is_empty() { "\n" } else { "\n  " });
    // A closed standard error is no reason to stop.
    let _ = writeln!(anstream::stderr().lock(), "{style}{label}{style:#}{text}");
}

/// A line that shows work under way on a terminal, and leaves nothing behind. It becomes a bar with [`advance`].
pub fn progress(message: String) -> ProgressBar {
    // Several machines may be at work at once, each with a line of its own.
    static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    let bar =
        LINES.add(ProgressBar::new_spinner()).with_style(style("{spinner} {msg} {elapsed}")).with_message(message);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

pub fn advance(bar: &ProgressBar, done: u64, total: u64) {
    bar.set_style(style("{spinner} {msg} {bar:30} {pos}/{len} {elapsed}"));
    bar.set_length(total);
    bar.set_position(done);
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
