use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const WHEEL: &str = "acme-1.0-py3-none-any.whl";

/// A generated wheel, a runtime that pins it, and an empty home.
struct Fixture {
    folder: tempfile::TempDir,
    runtime: Runtime,
    home: Home,
}

impl Fixture {
    fn with_entry(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(WHEEL);
        let mut archive = zip::ZipWriter::new(File::create(&path).unwrap());
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(b"library").unwrap();
        archive.finish().unwrap();
        let sha256 = fetch::sha256(File::open(&path).unwrap()).unwrap();
        let runtime = serde_json::json!({"name": "acme", "version": "1.0", "env": ["WMK_TEST_ACME"],
            "wheels": {platform(): {"file": WHEEL, "sha256": sha256, "size": 24_000_000}}});
        let home = Home::at(folder.path().join("home"));
        Self { folder, runtime: serde_json::from_value(runtime).unwrap(), home }
    }

    fn new() -> Self {
        Self::with_entry("acme/libs/libacme.so")
    }

    fn wheel(&self) -> PathBuf {
        self.folder.path().join(WHEEL)
    }

    fn fetch(&self, downloads: &AtomicUsize) -> Result<PathBuf> {
        fetch_pinned(&self.runtime, &self.runtime.wheels[&platform()], &self.home, |_, _, _| {
            downloads.fetch_add(1, Ordering::SeqCst);
            Ok(self.wheel())
        })
    }

    fn is_cached(&self) -> bool {
        matches!(state(&self.runtime, &self.home), State::Cached(_))
    }
}

fn offline() -> Limits {
    Limits { offline: true, ..Limits::default() }
}

#[test]
fn racing_fetches_download_once_and_then_work_offline() {
    let (fixture, downloads) = (Fixture::new(), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| fixture.fetch(&downloads).unwrap());
        }
    });
    assert_eq!(downloads.into_inner(), 1);
    let folder = ensure(&fixture.runtime, &fixture.home, offline()).unwrap();
    assert_eq!(fs::read(folder.join("acme/libs/libacme.so")).unwrap(), b"library");
}

#[test]
fn offline_says_what_is_missing_and_how_to_get_it() {
    let fixture = Fixture::new();
    let message = ensure(&fixture.runtime, &fixture.home, offline()).unwrap_err().to_string();
    for part in ["acme 1.0", "24.0 MB", "--offline", "WMK_TEST_ACME", WHEEL] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn another_platforms_wheel_is_not_asked_for_by_this_ones_variable() {
    let mut fixture = Fixture::new();
    let mut wheel = fixture.runtime.wheels[&platform()].clone();
    wheel.file = "acme-1.0-py3-none-linux_riscv64.whl".into();
    fixture.runtime.wheels.insert("linux-riscv64".into(), wheel);
    let message = pinned(&fixture.runtime, "linux-riscv64", &fixture.home, offline()).unwrap_err().to_string();
    assert!(message.contains("linux_riscv64.whl") && !message.contains("WMK_TEST_ACME"), "{message}");
}

#[test]
fn a_wheel_with_another_digest_is_not_unpacked() {
    let fixture = Fixture::new();
    File::options().append(true).open(fixture.wheel()).unwrap().write_all(b"more").unwrap();
    assert!(fixture.fetch(&AtomicUsize::new(0)).unwrap_err().to_string().contains("SHA-256"));
    assert!(unpack_given(&fixture.runtime, &fixture.wheel(), &fixture.home).is_err());
    assert!(!fixture.is_cached());
}

#[test]
fn a_path_that_leaves_the_folder_is_refused() {
    let fixture = Fixture::with_entry("../../escaped");
    assert!(fixture.fetch(&AtomicUsize::new(0)).unwrap_err().to_string().contains("outside its folder"));
    assert!(!fixture.is_cached());
}

#[test]
fn a_given_copy_of_the_pinned_wheel_fills_the_cache() {
    let fixture = Fixture::new();
    unpack_given(&fixture.runtime, &fixture.wheel(), &fixture.home).unwrap();
    assert!(fixture.is_cached());
}

#[test]
fn a_variable_that_names_nothing_is_an_error() {
    let fixture = Fixture::new();
    let state = given("WMK_TEST_ACME".into(), &fixture.folder.path().join("absent"));
    assert!(matches!(state, State::Missing(reason) if reason.contains("WMK_TEST_ACME")));
}
