use std::io::{PipeReader, PipeWriter, Write};

use indicatif::ProgressBar;

use super::link::{Link, files_in};
use super::{Ssh, shown_host};
use crate::store::cache::Cache;
use crate::store::home::Home;

/// A link, and the other end's own pipes.
fn link() -> (Link, PipeWriter, PipeReader) {
    let (input, their_output) = std::io::pipe().unwrap();
    let (their_input, output) = std::io::pipe().unwrap();
    (Link::new(input, output, || {}), their_output, their_input)
}

fn send_as_chunks(pipe: &mut PipeWriter, bytes: &[u8]) {
    for chunk in [bytes, &[]] {
        pipe.write_all(&[b"C", &(chunk.len() as u32).to_le_bytes()[..], chunk].concat()).unwrap();
    }
}

#[test]
fn a_folder_arrives_whole() {
    let (near, output, input) = link();
    let far = Link::new(input, output, || {});
    let root = tempfile::tempdir().unwrap();
    let long_name = format!("sent/deep/{} é.bin", "n".repeat(150));
    let content: Vec<u8> = (0..1_000_000_u32).map(|number| number as u8).collect();
    std::fs::create_dir_all(root.path().join("sent/deep")).unwrap();
    std::fs::write(root.path().join(&long_name), &content).unwrap();
    std::thread::scope(|scope| {
        let files = files_in(&root.path().join("sent"));
        scope.spawn(move || far.send_files(&files, &ProgressBar::hidden()).unwrap());
        near.receive_files(&root.path().join("got")).unwrap().unwrap();
    });
    assert_eq!(std::fs::read(root.path().join(long_name.replacen("sent", "got", 1))).unwrap(), content);
}

#[test]
fn what_comes_back_cannot_leave_its_folder() {
    for (name, kind) in [("../out", tar::EntryType::Regular), ("link", tar::EntryType::Symlink)] {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o644);
        header.set_cksum();
        let (near, mut output, _input) = link();
        send_as_chunks(&mut output, &[header.as_bytes(), &[0; 1024][..]].concat());
        let root = tempfile::tempdir().unwrap();
        near.receive_files(&root.path().join("got")).unwrap().unwrap_err();
        assert_eq!(root.path().read_dir().unwrap().count(), 0, "{name}");
    }
}

#[test]
fn a_folder_that_is_cut_off_is_the_links_failure() {
    let (near, mut output, _input) = link();
    output.write_all(b"C\x00\x04\x00\x00").and_then(|()| output.write_all(&[0; 1024])).unwrap();
    drop(output);
    near.receive_files(tempfile::tempdir().unwrap().path()).unwrap_err();
}

#[test]
fn a_host_is_shown_without_its_user_and_is_never_an_option() {
    assert_eq!(["ann@board", "a@b@board", "ssh://ann@board:22"].map(shown_host), ["board", "board", "ssh://board:22"]);
    let cache = Cache::new(&Home::at("unused".into()));
    for host in ["-oProxyCommand=x", "ann@-oProxyCommand=x", "", "ann@", "a\nb"] {
        assert!(Ssh::new(host, &cache).is_err(), "{host:?}");
    }
}
