//! Downloads from a mock hub.

use std::fs;
use std::path::Path;
use std::time::Duration;

use wmk_onnx::{Attribute, Builder, ElementType, dims, samples};

use super::Hub;
use super::mock::{COMMIT, MockHub, reply, repository};
use crate::store::fetch;

const USUAL: &str = "/acme/net/resolve/main/onnx/model.onnx";

fn net() -> Vec<u8> {
    samples::split_net().to_bytes()
}

fn answering(replies: impl IntoIterator<Item = Vec<u8>>) -> MockHub {
    MockHub::serving(replies.into_iter().map(|reply| (USUAL.to_owned(), reply)).collect())
}

/// A graph, and its weights for `net.data`.
fn with_external_data() -> (Vec<u8>, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    samples::conv_net().save_with_external_data(folder.path().join("graph"), "net.data").unwrap();
    ["graph", "net.data"].map(|name| fs::read(folder.path().join(name)).unwrap()).into()
}

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[test]
fn racing_opens_download_once_and_then_need_no_network() {
    let hub = MockHub::serving(repository("main", COMMIT, &[("onnx/model.onnx", &net())]));
    assert!(hub.open_offline("acme/net").unwrap_err().to_string().contains("--offline forbids"));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| hub.open("acme/net").unwrap());
        }
    });
    for spec in ["acme/net", "acme/net:onnx/model.onnx", &format!("acme/net@{COMMIT}")] {
        let model = hub.open_offline(spec).unwrap().remove(0);
        assert_eq!((&*model.name, model.describe().revision.as_deref()), ("acme/net:onnx/model.onnx", Some(COMMIT)));
    }
    assert_eq!(hub.requests().iter().filter(|head| head.contains("model.onnx")).count(), 1);
}

#[test]
fn weights_and_configuration_come_from_the_commit_of_the_graph() {
    let (graph, weights) = with_external_data();
    let files = [("onnx/model.onnx", &*graph), ("onnx/net.data", &weights), ("config.json", b"{}")];
    let hub = MockHub::serving(repository("main", COMMIT, &files));
    let model = hub.open("acme/net").unwrap().remove(0);
    model.check_weights().unwrap();
    assert!(model.path.parent().unwrap().with_file_name("config.json").is_file());
    assert!(hub.requests()[1..].iter().all(|head| head.contains(COMMIT)), "{:?}", hub.requests());
    fs::write(model.path.with_file_name("net.data"), "short").unwrap();
    assert!(model.check_weights().unwrap_err().to_string().contains("has only 5 of"));
    hub.open("acme/net").unwrap_err();
    hub.open("acme/net").unwrap()[0].check_weights().unwrap();
}

#[test]
fn a_config_that_cannot_be_had_does_not_stop_the_model_and_is_asked_for_again() {
    let false_configs = [b"<html>".as_slice(), b"Bad gateway", br#"{"error": "upstream timed out"}"#];
    let failures = false_configs.map(|body| reply("200 OK", body)).into_iter().chain([reply("403 Forbidden", b"")]);
    for failure in failures {
        let config = |reply| ("/acme/net/resolve/main/onnx/config.json".to_owned(), reply);
        let sound = config(reply("200 OK", br#"{"eps": Infinity}"#));
        let hub = MockHub::serving(vec![(USUAL.into(), reply("200 OK", &net())), config(failure), sound]);
        let has_config = || hub.open("acme/net").unwrap()[0].path.with_file_name("config.json").exists();
        assert_eq!([has_config(), has_config()], [false, true]);
        let asked = hub.requests().len();
        assert!(has_config() && hub.requests().len() == asked);
    }
}

#[test]
fn a_mirror_that_names_no_commit_gives_the_file_that_it_has_now() {
    let later = samples::conv_net().to_bytes();
    let hub = answering([reply("200 OK", &net()), reply("200 OK", &later), reply("200 OK", b"no model")]);
    let [first, second] = [(); 2].map(|()| fs::read(&hub.open("acme/net@main").unwrap()[0].path).unwrap());
    assert!(first == net() && second == later);
    hub.open("acme/net@main").unwrap_err();
    assert_eq!(fs::read(&hub.open_offline("acme/net@main").unwrap()[0].path).unwrap(), later);
}

#[test]
fn one_id_on_two_hubs_is_two_models() {
    let first = MockHub::serving(repository("main", COMMIT, &[("model.onnx", &net())]));
    let mut second = MockHub::serving(repository("main", COMMIT, &[("model.onnx", &samples::conv_net().to_bytes())]));
    second.home = first.home.clone();
    assert_ne!(first.open("acme/net").unwrap()[0].sha256, second.open("acme/net").unwrap()[0].sha256);
}

#[test]
fn a_rate_limit_is_waited_out_or_named() {
    let limited = |seconds| reply(&format!("429 Too Many Requests\r\nRateLimit: \"resolvers\";r=0;t={seconds}"), b"");
    let started = std::time::Instant::now();
    answering([limited(0), reply("200 OK", &net())]).open("acme/net").unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
    let refusal = answering([limited(290)]).refusal("acme/net");
    assert!(refusal.contains("in 291 s") && refusal.contains("limits requests"), "{refusal}");
    assert!(!refusal.contains("network"));
}

#[test]
fn a_refused_token_is_left_out_once_and_the_hubs_message_is_shown() {
    let refused = reply("401 Unauthorized\r\nX-Error-Message: OAuth token has expired", b"");
    let public = answering([refused.clone(), reply("200 OK", &net())]);
    public.open("acme/net").unwrap();
    assert!(public.requests()[0].contains("test-token") && !public.requests()[1].contains("test-token"));
    let private = answering([refused]);
    assert!(private.refusal("acme/net").contains("OAuth token has expired"));
    assert_eq!(private.requests().len(), 2);
}

#[test]
fn a_named_branch_is_asked_for_again_and_each_commit_is_kept_apart() {
    let later = "2".repeat(40);
    let at = |commit, model: Vec<u8>| repository("refs%2Fpr%2F1", commit, &[("model.onnx", &model)]);
    let hub = MockHub::serving([at(COMMIT, net()), at(&later, samples::conv_net().to_bytes())].concat());
    let [first, second] = [(); 2].map(|()| hub.open("acme/net@refs/pr/1").unwrap().remove(0));
    assert_eq!((first.revision.as_deref(), second.revision.as_deref()), (Some(COMMIT), Some(&*later)));
    assert_ne!(first.sha256, second.sha256);
    assert_eq!(hub.open_offline("acme/net@refs/pr/1").unwrap()[0].sha256, second.sha256);
    assert_eq!(hub.open_offline(&format!("acme/net@{COMMIT}:model.onnx")).unwrap()[0].sha256, first.sha256);
    assert!(hub.refusal("acme/net@../x").contains("not a revision"));
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_where_it_redirects() {
    // Storage has an ETag of its own, which is no SHA-256.
    let blob = reply(&format!("200 OK\r\nETag: \"{}\"", "a".repeat(64)), &net());
    let storage = MockHub::serving(vec![("/blob".into(), blob)]);
    let redirect = |to: &str| reply(&format!("302 Found\r\nLocation: {to}"), b"");
    let to_storage = redirect(&format!("{}/blob", storage.hub.endpoint));
    let hub =
        MockHub::serving(vec![(USUAL.into(), redirect("../../../moved")), ("/acme/net/moved".into(), to_storage)]);
    hub.open("acme/net").unwrap();
    assert!(hub.requests().iter().all(|head| head.contains("Bearer test-token")));
    assert!(!storage.requests()[0].contains("test-token"));
}

#[test]
fn a_compiled_model_and_a_plugins_format_bring_their_other_files() {
    let mut compiled = Builder::new("compiled");
    let x = compiled.input("x", ElementType::F32, dims![1]);
    let context = [("embed_mode", Attribute::Int(0)), ("ep_cache_context", Attribute::Text("net_qnn.bin".into()))];
    let y = compiled.node_with("EPContext", "context", &[&x], context);
    compiled.output(&y, ElementType::F32, dims![1]);
    let onnx = [("v2/my net.onnx", &*compiled.to_bytes()), ("v2/net_qnn.bin", b"context")];
    let own_format = [("ir/net.xml", b"<net/>".as_slice()), ("ir/net.bin", b"weights"), ("pom.xml", b"")];
    for files in [&onnx[..], &own_format] {
        let model =
            MockHub::serving(repository("main", COMMIT, files)).open("acme/net").map(|models| models[0].clone());
        let names: Vec<_> = model.unwrap().files().map(|path| path.file_name().unwrap().to_owned()).collect();
        assert_eq!(names, [files[1].0, files[0].0].map(|name| &name[3..]));
    }
    let hub = MockHub::serving(repository("main", COMMIT, &onnx[..1]));
    assert!(hub.refusal("acme/net").contains("v2/net_qnn.bin, which the repository lacks"));
}

#[test]
fn a_pipeline_is_downloaded_without_its_twins() {
    let model = net();
    let files = ["onnx/decoder.onnx", "onnx/decoder_q4.onnx", "onnx/encoder.onnx"].map(|name| (name, &*model));
    let hub = MockHub::serving(repository("main", COMMIT, &files));
    hub.open("acme/net").unwrap();
    let components: Vec<_> = hub.open_offline("acme/net").unwrap().into_iter().filter_map(|it| it.component).collect();
    assert_eq!(components, ["encoder", "decoder"]);
    assert!(!hub.requests().concat().contains("q4"));
    assert!(hub.refusal("acme/net:coder.onnx").contains("has no file coder.onnx"));
}

#[test]
fn refusals_say_what_to_do() {
    assert!(answering([]).refusal("acme/net").contains("no such repository"));
    for (status, advice) in [
        ("401 Unauthorized", "HF_TOKEN"),
        ("403 Forbidden\r\nX-Error-Code: GatedRepo", "Accept its terms at"),
        ("404 Not Found\r\nX-Error-Code: RevisionNotFound", "no revision `main`"),
        ("503 Service Unavailable", "6 times in a row"),
        ("429 Too Many Requests\r\nRetry-After: 3600", "--timeout leaves no time"),
    ] {
        let refusal = answering([reply(status, b"")]).refusal("acme/net");
        assert!(refusal.contains(advice), "{refusal}");
    }
    let mut silent = answering([Vec::new()]);
    silent.hub.timeout = Duration::from_millis(200);
    assert!(silent.refusal("acme/net").contains("timed out"));
}

#[test]
fn a_download_is_retried_and_resumed_where_it_broke_off() {
    let (model, whole) = (net(), reply("200 OK", &net()));
    let cut = model.len() - 9;
    let range = format!("206 Partial Content\r\nContent-Range: bytes {cut}-{}/{}", model.len() - 1, model.len());
    // The second server ignores the range.
    for rest in [reply(&range, &model[cut..]), whole.clone()] {
        let hub = answering([reply("502 Bad Gateway", b""), whole[..whole.len() - 9].to_vec(), rest]);
        assert_eq!(fs::read(&hub.open("acme/net").unwrap()[0].path).unwrap(), model);
        assert!(hub.requests()[2].to_lowercase().contains(&format!("range: bytes={cut}-")));
    }
}

#[test]
fn the_next_run_resumes_a_large_file() {
    let mut large = samples::split_net();
    large.weights("padding", &[1 << 19]);
    let model = large.to_bytes();
    let (cut, digest) = (model.len() - 9, fetch::sha256(&*model).unwrap());
    let whole = reply(&format!("200 OK\r\nX-Linked-Etag: \"{digest}\""), &model);
    let broken = whole[..whole.len() - 9].to_vec();
    let rest =
        reply(&format!("206 Partial Content\r\nContent-Range: bytes {cut}-{}/*", model.len() - 1), &model[cut..]);
    let hub = answering([broken.clone(), reply("400 Bad Request", b""), broken, rest]);
    assert!(hub.refusal("acme/net").contains("resumes"));
    assert_eq!(hub.open("acme/net").unwrap()[0].sha256, digest);
    assert!(hub.requests()[3].to_lowercase().contains(&format!("range: bytes={cut}-")));
}

#[test]
fn a_bad_download_is_not_kept() {
    let (whole, (graph, _)) = (reply("200 OK", &net()), with_external_data());
    let wrong_digest = format!("200 OK\r\nX-Linked-Etag: \"{}\"", "0".repeat(64));
    let with_weights =
        |weights: &[u8]| MockHub::serving(repository("main", COMMIT, &[("model.onnx", &graph), ("net.data", weights)]));
    for (hub, reason) in [
        (answering([whole[..whole.len() - 9].to_vec()]), "broke off"),
        (answering([reply(&wrong_digest, &net())]), "SHA-256"),
        (answering([reply("200 OK", b"<html>Sign in</html>")]), "HTML"),
        (answering([reply("200 OK", b"no model")]), "cannot read the model"),
        (with_weights(format!("\n<!DOCTYPE html>{}", " ".repeat(1 << 20)).as_bytes()), "HTML"),
        (with_weights(b"short"), "has only 5"),
    ] {
        assert!(hub.refusal("acme/net").contains(reason), "{reason}");
        let files = walkdir::WalkDir::new(hub.home.models()).into_iter().flatten().filter(|it| it.path().is_file());
        assert_eq!(files.filter(|file| file.file_name() != "lock").count(), 0, "{reason}");
    }
}

#[test]
fn what_hugging_faces_cache_holds_is_not_downloaded() {
    let (graph, weights) = with_external_data();
    let hub = MockHub::serving(repository("main", COMMIT, &[("model.onnx", &graph), ("net.data", &weights)]));
    let shared = hub.folder.path().join("shared/models--acme--net");
    let snapshot = shared.join("snapshots").join(COMMIT);
    write(&shared.join("refs/main"), COMMIT);
    write(&snapshot.join("net.data"), &weights);
    write(&snapshot.join("model.onnx"), &graph);
    let model = hub.open("acme/net").unwrap().remove(0);
    assert_eq!((model.path, model.revision.as_deref()), (snapshot.join("model.onnx"), Some(COMMIT)));
    assert_eq!(hub.requests().len(), 2, "a mirror is only asked for its commit");
    let unreachable = Hub { endpoint: "no address".into(), ..hub.hub.clone() };
    assert_eq!(hub.open_with("acme/net", &unreachable).unwrap()[0].sha256, model.sha256);

    fs::remove_file(snapshot.join("model.onnx")).unwrap();
    hub.open("acme/net").unwrap()[0].check_weights().unwrap();
    assert!(!hub.requests().concat().contains("net.data"));
}

#[test]
fn settings_follow_hugging_faces_own_tools() {
    let folder = tempfile::tempdir().unwrap();
    let (home, elsewhere) = (folder.path().to_str().unwrap(), folder.path().join("other"));
    write(&folder.path().join("token"), "\u{feff}saved\r\n");
    write(&elsewhere, "other");
    let with = |name: &str, value: &str| {
        let lookup =
            |asked: &str| [(name, value), ("HF_HOME", home)].iter().find(|it| it.0 == asked).map(|it| it.1.into());
        Hub::from_variables(lookup, false, Duration::ZERO)
    };
    assert_eq!(with("HF_TOKEN", " ").token.unwrap(), "saved");
    assert_eq!(with("HF_TOKEN", "given").token.unwrap(), "given");
    assert_eq!(with("HF_TOKEN_PATH", elsewhere.to_str().unwrap()).token.unwrap(), "other");
    assert_eq!(with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").token, None);
    assert_eq!(with("HF_HUB_OFFLINE", "TRUE").offline, Some("HF_HUB_OFFLINE"));
    assert_eq!(with("HF_HUB_OFFLINE", "0").offline, None);
    assert_eq!(with("TRANSFORMERS_OFFLINE", "1").offline, Some("TRANSFORMERS_OFFLINE"));
    assert_eq!(with("HF_HUB_CACHE", "${HF_HOME}/$UNSET").shared_cache.unwrap(), folder.path().join("$UNSET"));
    assert_eq!(with("", "").shared_cache.unwrap(), folder.path().join("hub"));
    assert_eq!(with("HF_HUB_CACHE", home).shared_cache.unwrap(), folder.path());
}
