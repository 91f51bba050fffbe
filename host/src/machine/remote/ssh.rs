//! Reaches a machine through the user's own ssh, and puts wmk there if need be.
//!
//! The remote command is just `sh`, and its script goes to its input. So it doesn't matter which shell the user has
//! there, and nothing that they typed is ever part of a command.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::units;

use super::messages::{ARGUMENT, GREETING};
use super::peer::{Peer, Refusal};
use super::{Build, Route};
use crate::store::cache::{Cache, Key, Kind};
use crate::store::{fetch, releases};
use crate::system::{console, resources};

/// Long enough to type a password.
const LOGIN_TIME: Duration = Duration::from_secs(120);
/// How ssh exits for an error of its own.
const SSH_FAILED: i32 = 255;
/// What begins the greeting of any version.
const ANY_GREETING: &str = "wmk-link ";

const PROBE: &str = r#"umask 077; home=${WMK_HOME:-${XDG_DATA_HOME:-$HOME/.local/share}/wmk}; echo
echo "wmk-system $(uname -s)"; echo "wmk-processor $(uname -m)"; echo "wmk-home $home"
echo "wmk-libc $(getconf GNU_LIBC_VERSION 2>/dev/null)"; echo "wmk-installed $(wmk --version 2>/dev/null </dev/null)"
for copy in "$home"/cache/entries/*/wmk; do echo "wmk-copy $copy"; done
wmk __serve 2>/dev/null </dev/null | head -n 2; echo; echo wmk-probed"#;

/// The shell reads this whole line before it runs any of it, and leaves through `exec` or `exit`. So it never takes
/// the bytes that follow for commands.
const RECEIVE: &str = "part=$home/cache/.wmk-$$.partial; trap 'rm -f \"$part\"' EXIT; trap exit HUP PIPE TERM; \
    mkdir -p \"$home/cache\" && echo wmk-ready && head -c $size >\"$part\" && [ $(wc -c <\"$part\") -eq $size ] && \
    chmod 700 \"$part\" && \"$part\" --version >/dev/null </dev/null && mkdir -p \"$folder\" && \
    { [ -x \"$folder/wmk\" ] || mv \"$part\" \"$folder/wmk\"; } && rm -f \"$part\" && exec \"$folder/wmk\" __serve; exit 1";

pub struct Ssh {
    /// As the user typed it.
    destination: String,
    cache: Cache,
}

/// What the far shell said of its machine.
struct Probed(Vec<String>);

impl Probed {
    fn fact(&self, name: &str) -> &str {
        self.0.iter().find_map(|line| line.strip_prefix("wmk-")?.strip_prefix(name)).unwrap_or_default().trim()
    }

    fn has_copy(&self, key: &Key) -> bool {
        let ending = format!("/{}/wmk", key.name());
        self.0.iter().any(|line| line.starts_with("wmk-copy ") && line.ends_with(&ending))
    }

    /// As wheels and plugins name it.
    fn platform(&self) -> String {
        let processor = match self.fact("processor") {
            "arm64" => "aarch64",
            "amd64" => "x86_64",
            other => other,
        };
        format!("{}-{processor}", self.fact("system").to_lowercase())
    }
}

/// A host without its user's name, which no report holds.
pub fn shown_host(destination: &str) -> String {
    let (scheme, rest) = destination.split_at(destination.find("://").map_or(0, |start| start + 3));
    format!("{scheme}{}", rest.rsplit('@').next().unwrap_or(rest))
}

impl Ssh {
    pub fn new(destination: &str, cache: &Cache) -> Result<Self> {
        let host = shown_host(destination);
        let could_be_an_option = destination.starts_with('-') || host.starts_with('-');
        if could_be_an_option || host.is_empty() || destination.contains(char::is_control) {
            return Err(Error::usage(format!("--on {host:?} is not a host"))
                .advise("Give [USER@]HOST, or a name from your ssh config. WMK_SSH sets ssh's options."));
        }
        Ok(Self { destination: destination.to_owned(), cache: cache.clone() })
    }

    fn start(&self, remote_command: &str) -> Result<Peer> {
        let mut command = match std::env::var("WMK_SSH").ok().filter(|line| !line.trim().is_empty()) {
            None => Command::new("ssh"),
            Some(line) => users_command(&line),
        };
        Peer::start(command.args(["-T", &self.destination, remote_command])).map_err(|error| {
            Error::unavailable(format!("cannot run ssh: {error}")).advise("Install OpenSSH's client, or set WMK_SSH.")
        })
    }

    /// None for a machine without `sh`, such as Windows.
    fn log_in(&self, timeout: Duration) -> Result<Option<(Peer, Probed)>> {
        let mut shell = self.start("sh")?;
        shell.say(PROBE);
        if let Some(lines) = shell.lines_until(&["wmk-probed"], timeout.min(LOGIN_TIME)) {
            return Ok(Some((shell, Probed(lines))));
        }
        match shell.refusal() {
            refusal @ Refusal { status: Some(SSH_FAILED) | None, .. } => Err(unreachable(&refusal)),
            _ => Ok(None),
        }
    }

    /// Starts the wmk that is installed on a machine without `sh`.
    fn start_installed(&self, timeout: Duration) -> Result<Peer> {
        let mut peer = self.start(&format!("wmk {ARGUMENT}"))?;
        match peer.lines_until(&[ANY_GREETING], timeout.min(LOGIN_TIME)).and_then(|mut lines| lines.pop()) {
            Some(greeting) if greeting == GREETING => Ok(peer),
            Some(greeting) => Err(another_version(&greeting.replace(ANY_GREETING, "wmk "))),
            None => Err(Error::unavailable("it has no `sh`, and no wmk that can serve this one")
                .advise(peer.refusal().words)
                .advise(install_there())),
        }
    }

    /// Starts a copy of `executable` there, which is made unless an earlier one is still there.
    fn start_copy(&self, mut shell: Peer, probed: &Probed, executable: &Path, timeout: Duration) -> Result<Peer> {
        let unreadable = |error| Error::unreadable(executable, error);
        let key = self.key_of(executable).map_err(unreadable)?;
        let file = File::open(executable).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        shell.say(&format!("size={size}; folder=$home/cache/entries/{}", key.name()));
        shell.say(&format!("[ -x \"$folder/wmk\" ] && exec \"$folder/wmk\" {ARGUMENT}; {RECEIVE}"));
        let mut answer = shell.lines_until(&[GREETING, "wmk-ready"], timeout).and_then(|mut lines| lines.pop());
        if answer.as_deref() == Some("wmk-ready") {
            let host = shown_host(&self.destination);
            console::note(&format!("Copying wmk ({}) to {host}:{}", units::bytes(size as f64), probed.fact("home")));
            // If this fails, the shell's own words say why.
            let _ = std::io::copy(&mut fetch::progress(Some(size)).wrap_read(file), &mut shell.input);
            answer = shell.lines_until(&[GREETING], timeout).and_then(|mut lines| lines.pop());
        }
        match answer {
            Some(_) => Ok(shell),
            None => Err(cannot_start(&shell.refusal(), probed)),
        }
    }

    fn key_of(&self, executable: &Path) -> std::io::Result<Key> {
        Ok(Key::new(Kind::Copy, "wmk", &self.cache.digest(executable)?))
    }

    /// The executables that may run there, the better one first.
    fn builds_for(&self, probed: &Probed) -> impl Iterator<Item = Result<(Build, PathBuf)>> {
        let release = || releases::executable(&probed.platform(), &self.cache);
        let is_there = |executable: &Path| self.key_of(executable).is_ok_and(|key| probed.has_copy(&key));
        let own = std::env::current_exe().ok().filter(|_| probed.platform() == wmk_plugin_api::platform());
        // A device that has only the release's build has refused this one before.
        let own = own.filter(|own| is_there(own) || !release().is_ok_and(|release| is_there(&release)));
        let release = std::iter::once_with(release);
        own.map(|path| Ok((Build::Own, path))).into_iter().chain(release.map(|path| Ok((Build::Release, path?))))
    }
}

impl Route for Ssh {
    fn host(&self) -> Option<String> {
        Some(shown_host(&self.destination))
    }

    fn open(&self, timeout: Duration) -> Result<(Peer, Build)> {
        let Some((mut shell, probed)) = self.log_in(timeout)? else {
            return Ok((self.start_installed(timeout)?, Build::Installed));
        };
        if probed.0.iter().any(|line| line == GREETING) {
            shell.say(&format!("exec wmk {ARGUMENT}"));
            return match shell.lines_until(&[GREETING], timeout) {
                Some(_) => Ok((shell, Build::Installed)),
                None => Err(cannot_start(&shell.refusal(), &probed)),
            };
        }
        let platform = probed.platform();
        let mut shell = Some(shell);
        let mut first_failure = None;
        for build in self.builds_for(&probed) {
            let started = build.and_then(|(build, executable)| {
                // A shell that has failed to start one build is gone.
                let shell = shell.take().map_or_else(|| self.start("sh").map(with_probe), Ok)?;
                Ok((self.start_copy(shell, &probed, &executable, timeout)?, build))
            });
            match started {
                Ok(started) => return Ok(started),
                // No other build helps with a full disk.
                Err(error) if error.status == Status::Failed => return Err(error),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let failure = first_failure.unwrap_or_else(|| Error::unavailable(format!("wmk has no build for {platform}")));
        Err(match probed.fact("installed") {
            "" => failure,
            version => another_version(version).advise(format!("Nor could this one be put there: {failure}")),
        })
    }
}

fn with_probe(mut shell: Peer) -> Peer {
    shell.say(PROBE);
    shell.lines_until(&["wmk-probed"], LOGIN_TIME);
    shell
}

/// `WMK_SSH` is a command line for the shell, as `GIT_SSH_COMMAND` is.
fn users_command(line: &str) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(command.arg("/C"), format!("call {line}"));
    #[cfg(not(windows))]
    command.args(["-c", &format!("exec env {line} \"$@\""), "ssh"]);
    command
}

fn unreachable(refusal: &Refusal) -> Error {
    let cause = if refusal.status.is_some() { "ssh could not log in" } else { "ssh did not log in in time" };
    Error::unavailable(cause).advise(&refusal.words).advise("wmk can reach it once `ssh HOST` does.")
}

fn another_version(theirs: &str) -> Error {
    Error::unavailable(format!("the {theirs:.40} that is installed there can't serve this version"))
        .advise(install_there())
}

fn install_there() -> String {
    format!("Install wmk {} there, on the PATH that ssh gives to a command.", env!("CARGO_PKG_VERSION"))
}

fn cannot_start(Refusal { words, .. }: &Refusal, probed: &Probed) -> Error {
    let libc = Some(probed.fact("libc")).filter(|libc| !libc.is_empty());
    let error = match libc {
        Some(libc) if words.contains("GLIBC_") => Error::unavailable(format!("its {libc} is too old for this wmk"))
            .advise("The release's builds need glibc 2.28. Set WMK_RELEASES to their folder, or update that system."),
        None if words.contains("not found") => Error::unavailable("it has no glibc, which wmk and the runtimes need")
            .advise("Use a system such as Debian or Ubuntu there. Android and Alpine aren't supported."),
        _ => resources::trouble_in(words).unwrap_or_else(|| {
            Error::unavailable(format!("wmk could not be started in {}", probed.fact("home")))
                .advise("WMK_HOME, set there for ssh's commands, moves that folder.")
        }),
    };
    error.advise(words)
}
