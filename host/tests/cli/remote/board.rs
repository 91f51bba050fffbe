//! A real sshd on 127.0.0.1, which stands in for a board.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use wmk_testkit::{Outcome, Sandbox};

const SSHD: &str = "/usr/sbin/sshd";

/// Answers to `board` and `other`, as one machine. Nothing listens for `nowhere`.
pub struct Board<'a> {
    sandbox: &'a Sandbox,
    sshd: Child,
}

impl<'a> Board<'a> {
    /// None without OpenSSH's server, unless WMK_REQUIRE_SSHD is set. `login` runs before each remote command.
    pub fn start(sandbox: &'a Sandbox, login: &str) -> Option<Self> {
        if fs::metadata(SSHD).is_err() {
            assert!(std::env::var_os("WMK_REQUIRE_SSHD").is_none(), "{SSHD} is not installed");
            eprintln!("skipped: {SSHD} is not installed");
            return None;
        }
        // A server that runs as root needs it, and only root can make it.
        let _ = fs::create_dir_all("/run/sshd");
        let folder = sandbox.path("ssh");
        fs::create_dir_all(sandbox.path("board/temp")).unwrap();
        let [root, board] = [&folder, &sandbox.path("board")].map(|path| path.display().to_string());
        let script = format!(
            "export WMK_HOME='{board}/wmk home' TMPDIR={board}/temp WMK_ASSUME_QUIET=1 PATH={board}/bin:/usr/bin:/bin\n\
             {login}\nexec $SSH_ORIGINAL_COMMAND\n"
        );
        sandbox.write("ssh/login", script);
        for key in ["host", "user"] {
            let mut keygen = Command::new("ssh-keygen");
            assert!(
                keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key)).status().unwrap().success()
            );
        }
        let [port, closed_port] =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nUsePAM no\n\
             StrictModes no\nPidFile none\nForceCommand sh {root}/login\n"
        );
        let host_key = fs::read_to_string(folder.join("host.pub")).unwrap();
        sandbox.write("ssh/known_hosts", format!("[127.0.0.1]:{port} {host_key}"));
        let client = format!(
            "Host nowhere\nPort {closed_port}\nHost *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {root}/user\n\
             IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {root}/known_hosts\nBatchMode yes\n"
        );
        sandbox.write("ssh/client", client);
        let mut sshd = Command::new(SSHD);
        sshd.args(["-D", "-e", "-f"]).arg(sandbox.write("ssh/server", server)).stderr(Stdio::null());
        let board = Self { sandbox, sshd: sshd.spawn().unwrap() };
        wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Some(board)
    }

    /// The command line that logs in to it.
    pub fn ssh(&self) -> String {
        format!("ssh -F '{}'", self.sandbox.path("ssh/client").display())
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line.split_whitespace());
        command.env("WMK_SSH", self.ssh());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    pub fn home(&self) -> PathBuf {
        self.sandbox.path("board/wmk home")
    }

    /// The ids of the processes whose program lies on the board, and whose arguments hold `word`.
    pub fn processes(&self, word: &str) -> Vec<String> {
        let is_wanted = |process: &fs::DirEntry| {
            fs::read_link(process.path().join("exe")).is_ok_and(|program| program.starts_with(self.home()))
                && fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| line.contains(word))
        };
        let processes = fs::read_dir("/proc").unwrap().flatten().filter(is_wanted);
        processes.map(|process| process.file_name().into_string().unwrap()).collect()
    }

    /// Its temporary and half-written files.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let folders = [self.home().join("cache"), self.sandbox.path("board/temp")];
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        entries.filter(|path| !path.ends_with("entries") && path.to_string_lossy().contains("wmk-")).collect()
    }
}

impl Drop for Board<'_> {
    fn drop(&mut self) {
        let _ = self.sshd.kill();
        let _ = self.sshd.wait();
    }
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
