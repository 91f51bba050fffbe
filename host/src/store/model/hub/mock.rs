//! A hub on loopback, for tests.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wmk_analysis::error::Result;

use super::Hub;
use crate::store::cache::Cache;
use crate::store::home::Home;
use crate::store::model::{Model, Search};

pub const COMMIT: &str = "1111111111111111111111111111111111111111";

/// Answers a path with each of its replies in turn, the last one for ever, and any other path with 404. An empty
/// reply is silence. It keeps the head of every request.
pub struct MockHub {
    pub hub: Hub,
    pub home: Home,
    /// A Python to export with. Having one stands for `--export`.
    pub exporter: Option<PathBuf>,
    requests: Arc<Mutex<Vec<String>>>,
    pub folder: tempfile::TempDir,
}

impl MockHub {
    pub fn serving(replies: Vec<(String, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let mut queues = HashMap::<String, VecDeque<Vec<u8>>>::new();
        replies.into_iter().for_each(|(path, reply)| queues.entry(path).or_default().push_back(reply));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut kept_waiting = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|l| !l.is_empty()));
                let head = lines.collect::<Vec<_>>().join("\n");
                let queue = head.split(' ').nth(1).and_then(|path| queues.get_mut(path));
                let answer =
                    queue.and_then(|queue| if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() });
                seen.lock().unwrap().push(head);
                match answer.unwrap_or_else(|| reply("404 Not Found", b"")) {
                    silence if silence.is_empty() => kept_waiting.push(stream),
                    answer => drop(stream.write_all(&answer)),
                }
            }
        });
        let folder = tempfile::tempdir().unwrap();
        let hub = Hub {
            endpoint,
            token: Some("test-token".into()),
            offline: None,
            shared_cache: Some(folder.path().join("shared")),
            timeout: Duration::from_secs(60),
            first_pause: Duration::from_millis(1),
        };
        Self { hub, home: Home::at(folder.path().join("home")), exporter: None, requests, folder }
    }

    pub fn open(&self, spec: &str) -> Result<Vec<Model>> {
        self.open_with(spec, &self.hub)
    }

    pub fn open_offline(&self, spec: &str) -> Result<Vec<Model>> {
        self.open_with(spec, &Hub { offline: Some("--offline"), ..self.hub.clone() })
    }

    pub fn refusal(&self, spec: &str) -> String {
        self.open(spec).unwrap_err().to_string()
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn open_with(&self, spec: &str, hub: &Hub) -> Result<Vec<Model>> {
        let format = serde_json::json!({"title": "Acme IR", "extension": "xml", "companions": ["bin"]});
        let search = Search {
            home: &self.home,
            cache: &Cache::new(&self.home),
            formats: &[serde_json::from_value(format).unwrap()],
            revision: None,
            export: self.exporter.is_some(),
            wants_genai: false,
            python: self.exporter.as_deref(),
            offline: hub.offline.is_some(),
            timeout: hub.timeout,
        };
        search.open_with(Path::new(spec), hub)
    }
}

/// `status` may go on with lines of headers.
pub fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// The replies of `acme/net`, whose `revision` is at `commit`.
pub fn repository(revision: &str, commit: &str, files: &[(&str, &[u8])]) -> Vec<(String, Vec<u8>)> {
    let names: Vec<_> = files.iter().map(|(name, _)| serde_json::json!({"rfilename": name})).collect();
    let listing = reply("200 OK", serde_json::json!({"sha": commit, "siblings": names}).to_string().as_bytes());
    let mut replies = vec![(format!("/api/models/acme/net/revision/{revision}"), listing.clone())];
    replies.extend((revision == "main").then(|| ("/api/models/acme/net".to_owned(), listing)));
    for (name, contents) in files {
        let (name, file) = (name.replace(' ', "%20"), reply(&format!("200 OK\r\nX-Repo-Commit: {commit}"), contents));
        replies.extend([revision, commit].map(|at| (format!("/acme/net/resolve/{at}/{name}"), file.clone())));
    }
    replies
}
