//! Drives headless Chromium through its DevTools protocol: JSON messages, each ended by a zero byte, on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(180);
const FLAGS: &str = "--headless --remote-debugging-pipe --window-size=1366,900 --disable-gpu --no-first-run \
    --disable-dev-shm-usage --disable-background-networking --disable-component-update --disable-sync --disable-quic";
/// Chromium listens on descriptors 3 and 4, and its sandbox refuses to start as root.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"; exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// Browsers are large, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    folder: TempDir,
    session: Option<String>,
    sent: u64,
    /// Console messages, exceptions, and requests for anything but the page itself.
    complaints: Vec<String>,
    _turn: MutexGuard<'static, ()>,
}

/// The browser to test with. Without one it says that the test is skipped, or fails if `WMK_REQUIRE_BROWSER` is 1.
pub fn find() -> Option<PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let on_path = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let named = std::env::var_os("WMK_CHROMIUM").map(PathBuf::from);
    let found = named.into_iter().chain(on_path).find(|path| cfg!(unix) && path.is_file());
    if found.is_none() {
        let why = "it needs Unix, and Chromium on the PATH or in WMK_CHROMIUM";
        assert!(std::env::var_os("WMK_REQUIRE_BROWSER").is_none_or(|value| value != "1"), "no browser: {why}");
        // The test runner hides what `eprintln!` prints, but not this.
        let test = std::thread::current().name().unwrap_or("browser test").to_owned();
        std::io::stderr().write_all(format!("\nSKIPPED {test}: {why}\n").as_bytes()).unwrap();
    }
    found
}

impl Browser {
    /// Opens a page from disk, and waits until it is drawn.
    pub fn open(chromium: &Path, page: &Path) -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH]).arg(chromium).args(FLAGS.split_whitespace());
        command
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", folder.path().display()));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(folder.path().join("log")).unwrap());
        let mut process = command.spawn().unwrap();
        let (commands, replies) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            replies
                .split(0)
                .map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok())
                .try_for_each(|it| sender.send(it))
        });
        let mut browser =
            Self { process, commands, messages, folder, session: None, sent: 0, complaints: Vec::new(), _turn };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let downloads = browser.folder.path().join("downloads");
        browser.call("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": downloads}));
        let session = browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = session["sessionId"].as_str().map(str::to_owned);
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let path = page.display().to_string().replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        browser.visit(&format!("file://{path}"));
        browser
    }

    /// Loads an address afresh, as someone who was sent it would.
    pub fn visit(&mut self, address: &str) {
        for url in ["about:blank", address] {
            self.call("Page.navigate", json!({"url": url}));
        }
        self.wait_until("document.body?.dataset.readyMs != null");
    }

    /// Loads the page again from its file, at an address that ends in `#` and `state`.
    pub fn reload_at(&mut self, state: &str) {
        let file = self.eval("location.href.split('#')[0]");
        self.visit(&format!("{}#{state}", file.as_str().unwrap()));
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        let started = Instant::now();
        while self.eval(condition) != true {
            assert!(started.elapsed() < PATIENCE, "this never became true: {condition}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn back(&mut self) {
        self.eval(
            "new Promise((done) => { addEventListener('popstate', () => done(), { once: true }); history.back() })",
        );
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.wait_until(&format!("innerWidth == {width}"));
    }

    /// The text of a file that the page has saved.
    pub fn download(&mut self, name: &str) -> String {
        let (path, started) = (self.folder.path().join("downloads").join(name), Instant::now());
        loop {
            match std::fs::read_to_string(&path) {
                Ok(text) if !text.is_empty() => return text,
                _ => assert!(started.elapsed() < PATIENCE, "{name} was never saved"),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// The value of an expression. Like every step, it fails if the page has complained or asked the network.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {}", reply["exceptionDetails"]);
        reply["result"]["value"].take()
    }

    /// The text of every element that matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})].map((it) => it.textContent)", json!(selector));
        serde_json::from_value(self.eval(&all)).unwrap()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).into_iter().next().unwrap_or_else(|| panic!("nothing matches {selector}"))
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let [x, y, width, height] = self.bounds(selector);
        self.drag([x + width / 2.0, y + height / 2.0], 0.0);
    }

    /// Scrolls to an element, and returns its left, top, width and height.
    #[track_caller]
    pub fn bounds(&mut self, selector: &str) -> [f64; 4] {
        let script = format!(
            "(async (element) => {{
                element.scrollIntoView({{ block: 'center' }});
                for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
                const {{ x, y, width, height }} = element.getBoundingClientRect();
                return [x, y, width, height];
            }})(document.querySelector({}))",
            json!(selector)
        );
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    /// Presses the mouse, moves it `across` and lets go.
    pub fn drag(&mut self, [x, y]: [f64; 2], across: f64) {
        for (kind, x) in [("mousePressed", x), ("mouseMoved", x + across), ("mouseReleased", x + across)] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    /// A character, or a key's name such as `Enter`.
    pub fn press(&mut self, key: &str) {
        let text = if key == "Enter" { Some("\r") } else { Some(key).filter(|key| key.chars().count() == 1) };
        // Chromium moves the focus and clears a search box by the key's code, not by its name.
        let code = match key {
            "Tab" => 9,
            "Escape" => 27,
            _ => 0,
        };
        let down =
            json!({"type": "keyDown", "key": key, "text": text.unwrap_or_default(), "windowsVirtualKeyCode": code});
        self.call("Input.dispatchKeyEvent", down);
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }

    /// Types in the table's search box, in place of what it holds.
    pub fn search(&mut self, text: &str) {
        self.eval("((box) => { box.focus(); box.select() })(document.querySelector('input[type=search]'))");
        self.type_text(text);
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = json!(session);
        }
        self.commands.write_all(format!("{message}\0").as_bytes())
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let is_sent = self.send(method, params).is_ok();
        while let Some(mut message) = self.messages.recv_timeout(PATIENCE).ok().filter(|_| is_sent) {
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                assert_eq!(self.complaints, [""; 0]);
                return message["result"].take();
            }
            let url = message["params"]["request"]["url"].as_str().unwrap_or_default();
            let is_the_page = url.starts_with("file:") && message["params"]["type"] == "Document" || url == "data:,";
            match message["method"].as_str().unwrap_or_default() {
                "Network.requestWillBeSent" if is_the_page => {}
                "Network.requestWillBeSent"
                | "Runtime.exceptionThrown"
                | "Runtime.consoleAPICalled"
                | "Log.entryAdded" => {
                    self.complaints.push(message.to_string());
                }
                _ => {}
            }
        }
        panic!(
            "Chromium did not answer {method}:\n{}",
            std::fs::read_to_string(self.folder.path().join("log")).unwrap()
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        if self.send("Browser.close", json!({})).is_ok() {
            while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
