//! Opens models from files, and from a mock hub on loopback.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use wmk_onnx::samples;

use super::*;

/// Answers each path with a prepared reply, or 404, and keeps the head of every request.
struct MockHub {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
    folder: tempfile::TempDir,
}

impl MockHub {
    fn serving<const N: usize>(replies: [(&'static str, Vec<u8>); N]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let (replies, requests) = (HashMap::from(replies), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|l| !l.is_empty()));
                let head = lines.collect::<Vec<_>>().join("\n");
                let answer = head.split(' ').nth(1).and_then(|path| replies.get(path)).cloned();
                seen.lock().unwrap().push(head);
                let _ = stream.write_all(&answer.unwrap_or_else(|| reply("404 Not Found", b"")));
            }
        });
        Self { address, requests, folder: tempfile::tempdir().unwrap() }
    }

    fn open(&self, spec: &str, offline: bool) -> Result<Model> {
        let hub = Hub { endpoint: self.address.clone(), token: Some("test-token".into()), offline };
        Model::open_with(Path::new(spec), &Home::at(self.folder.path().to_owned()), &hub)
    }

    fn refusal(&self, spec: &str) -> String {
        self.open(spec, false).unwrap_err().to_string()
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}

fn model() -> Vec<u8> {
    reply("200 OK", &samples::split_net().to_bytes())
}

fn listing(files: &[&str]) -> Vec<u8> {
    let files: Vec<_> = files.iter().map(|file| serde_json::json!({"rfilename": file})).collect();
    reply("200 OK", serde_json::json!({"siblings": files}).to_string().as_bytes())
}

const USUAL: &str = "/acme/net/resolve/main/onnx/model.onnx";

#[test]
fn racing_opens_download_once_and_then_need_no_network() {
    let hub = MockHub::serving([(USUAL, model())]);
    assert!(hub.open("acme/net", true).unwrap_err().to_string().contains("--offline"));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| hub.open("acme/net", false).unwrap());
        }
    });
    assert_eq!(hub.open("acme/net", true).unwrap().name, "acme/net:onnx/model.onnx");
    assert_eq!(hub.requests().len(), 1);
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_where_it_redirects() {
    let storage = MockHub::serving([("/blob", model())]);
    let redirect = |to: &str| reply(&format!("302 Found\r\nLocation: {to}"), b"");
    let hub =
        MockHub::serving([(USUAL, redirect("/moved")), ("/moved", redirect(&format!("{}/blob", storage.address)))]);
    hub.open("acme/net", false).unwrap();
    assert!(hub.requests().iter().all(|head| head.contains("Bearer test-token")));
    assert!(!storage.requests()[0].contains("test-token"));
}

#[test]
fn the_only_onnx_file_is_chosen_with_its_external_data() {
    let folder = tempfile::tempdir().unwrap();
    samples::conv_net().save_with_external_data(folder.path().join("graph"), "net.data").unwrap();
    let file = |name| reply("200 OK", &fs::read(folder.path().join(name)).unwrap());
    let hub = MockHub::serving([
        ("/api/models/acme/net", listing(&["README.md", "v2/my net.onnx"])),
        ("/acme/net/resolve/main/v2/my%20net.onnx", file("graph")),
        ("/acme/net/resolve/main/v2/net.data", file("net.data")),
    ]);
    hub.open("acme/net", false).unwrap();
    let model = hub.open("acme/net", true).unwrap();
    model.check_weights().unwrap();
    fs::write(model.path.with_file_name("net.data"), "short").unwrap();
    assert!(model.check_weights().unwrap_err().to_string().contains("has only 5 of"));
}

#[test]
fn a_repository_without_the_model_says_what_to_do() {
    let hub = MockHub::serving([
        ("/api/models/acme/torch", listing(&["model.safetensors"])),
        ("/api/models/acme/pair", listing(&["encoder.onnx", "decoder.onnx"])),
        ("/acme/gated/resolve/main/onnx/model.onnx", reply("401 Unauthorized", b"")),
    ]);
    assert!(hub.refusal("acme/torch").contains("optimum-cli export onnx --model acme/torch"));
    assert!(hub.refusal("acme/pair").contains("encoder.onnx, decoder.onnx"));
    assert!(hub.refusal("acme/pair:coder.onnx").contains("has no file coder.onnx"));
    assert!(hub.refusal("acme/gated").contains("HF_TOKEN"));
    assert!(hub.refusal("acme/absent").contains("no such repository"));
}

#[test]
fn a_bad_download_is_not_cached() {
    let whole = model();
    let wrong_digest = format!("200 OK\r\nX-Linked-Etag: \"{}\"", "0".repeat(64));
    for (answer, reason) in [
        (whole[..whole.len() - 9].to_vec(), "broke off"),
        (reply(&wrong_digest, &samples::split_net().to_bytes()), "SHA-256"),
        (reply("200 OK", b"<html>Sign in</html>"), "HTML"),
    ] {
        let hub = MockHub::serving([(USUAL, answer)]);
        assert!(hub.refusal("acme/net").contains(reason), "{reason}");
        assert!(hub.open("acme/net", true).is_err());
    }
}

#[test]
fn a_mistyped_path_never_reaches_the_hub() {
    let hub = MockHub::serving([]);
    for spec in ["models/net.onnx", "net.onnx", "./a/b", "a/b/c", "src/absent", "C:\\nets\\a", "acme/net:../x.onnx", ""]
    {
        assert!(hub.refusal(spec).contains("does not exist"), "{spec}");
    }
    assert!(hub.requests().is_empty());
}

#[test]
fn a_folder_stands_for_the_model_in_it() {
    let (hub, folder) = (MockHub::serving([]), tempfile::tempdir().unwrap());
    let spec = folder.path().to_str().unwrap();
    assert!(hub.refusal(spec).contains("no .onnx file"));
    fs::write(folder.path().join("a.onnx"), "").unwrap();
    assert!(hub.refusal(spec).contains("empty"));
    samples::split_net().save(folder.path().join("model.onnx")).unwrap();
    assert_eq!(hub.open(spec, true).unwrap().name, "model.onnx");
}
