use std::fs;
use std::io::{Cursor, Write};
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;
use wmk_testkit::{Outcome, Sandbox, sandbox};

use super::{entry, frozen, library_name, remove_plugins};

type Files = Vec<(String, Vec<u8>)>;

/// The frozen plugin's folder, with `changes` to its manifest.
fn plugin(sandbox: &Sandbox, changes: &[(&str, &str)]) -> Files {
    let mut manifest = json!({"name": "frozen", "version": "1.0.0", "protocol": "1.0.0", "capabilities": ["import"]});
    changes.iter().for_each(|(key, value)| manifest[key] = json!(value));
    vec![
        ("frozen/plugin.json".to_owned(), manifest.to_string().into_bytes()),
        (format!("frozen/{}", library_name("frozen")), fs::read(frozen(sandbox, "built")).unwrap()),
    ]
}

fn zip(files: &Files) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A file whose name ends in `link` becomes a link to the folder above.
fn tar_gz(files: &Files) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        // The builder's own setter refuses the names that the tests need.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        if name.ends_with("link") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name("..").unwrap();
        }
        header.set_cksum();
        archive.append(&header, &content[..]).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn origin(sandbox: &Sandbox, name: &str) -> serde_json::Value {
    entry(&sandbox.run("plugin list --format json").exits(0).json(), name)["origin"].clone()
}

#[test]
fn a_library_a_folder_and_each_kind_of_archive_install_and_are_removed() {
    let sandbox = sandbox!();
    let files = plugin(&sandbox, &[]);
    sandbox.write("a.zip", zip(&files));
    sandbox.write("a.tar.gz", tar_gz(&files));
    files.iter().for_each(|(name, content)| drop(sandbox.write(name, content)));
    sandbox.write("times.txt", "frozen v1\n9000\nend\n");
    for source in [&*format!("built/{}", library_name("frozen")), "frozen", "a.zip", "a.tar.gz"] {
        sandbox.run(&format!("plugin install {source}")).exits(0).prints("Installed frozen 1.0.0");
        assert_eq!(origin(&sandbox, "frozen"), "installed");
        sandbox.run("analyze times.txt").exits(0).prints("kernel");
        sandbox.run("plugin remove frozen").exits(0);
        sandbox.run("analyze times.txt").exits(2);
    }
    sandbox.run("plugin remove frozen").exits(2).says("not installed");
    sandbox.run("plugin remove ..").exits(2).says("not a name");
    sandbox.run("plugin remove onnxruntime").exits(2).says("delete");
}

#[test]
fn a_name_is_found_among_archives_and_its_checksum_is_checked() {
    let sandbox = sandbox!();
    let file = format!("wmk-plugin-frozen-1.0.0-{}.zip", wmk_plugin_api::platform());
    sandbox.write(format!("dist/{file}"), zip(&plugin(&sandbox, &[])));
    sandbox.run("plugin install frozen").exits(2).says("known:");
    sandbox.run("plugin install onnxruntime frozen --from dist").exits(3).says("neither").prints("Installed frozen");
    sandbox.write("dist/SHA256SUMS", format!("{}  {file}\n", "0".repeat(64)));
    sandbox.run("plugin install frozen --from dist").exits(2).says("SHA-256");
}

#[test]
fn an_unfit_or_damaged_archive_is_refused_and_the_installed_plugin_stays() {
    let sandbox = sandbox!();
    let sound = plugin(&sandbox, &[]);
    sandbox.write("sound.zip", zip(&sound));
    sandbox.run("plugin install sound.zip").exits(0);
    let with = |name: &str| [sound.clone(), vec![(name.to_owned(), Vec::new())]].concat();
    let cut = |archive: Vec<u8>| archive[..archive.len() - 6].to_vec();
    let outside = sandbox.path("outside");
    for (archive, status, words) in [
        (zip(&plugin(&sandbox, &[("protocol", "2.0.0")])), 3, "protocol 2.0.0"),
        (zip(&plugin(&sandbox, &[("platform", "plan9-mips")])), 3, "built for plan9-mips"),
        (zip(&plugin(&sandbox, &[("name", "../frozen")])), 3, "its name"),
        (zip(&plugin(&sandbox, &[("version", "3.0.0")])), 2, "the library is frozen 1.0.0"),
        (zip(&vec![sound[0].clone(), (sound[1].0.clone(), b"text".to_vec())]), 3, "not a usable plugin"),
        (zip(&sound[1..].to_vec()), 2, "no plugin.json"),
        (zip(&with("../../../../../../work/outside")), 2, "outside its folder"),
        (zip(&with(outside.to_str().unwrap())), 2, "outside its folder"),
        (tar_gz(&with("../../../../../../work/outside")), 2, "outside its folder"),
        (tar_gz(&with("frozen/link")), 2, "is a link"),
        (cut(zip(&sound)), 2, "cannot install"),
        (cut(tar_gz(&sound)), 2, "cannot install"),
    ] {
        sandbox.write("archive.bin", archive);
        sandbox.run("plugin install archive.bin").exits(status).says(words).says("archive.bin");
        assert!(!outside.exists());
        assert!(sound.iter().all(|(name, old)| fs::read(sandbox.home().join("plugins").join(name)).unwrap() == *old));
    }
}

#[test]
fn killing_an_install_at_any_moment_leaves_the_old_plugin_or_the_new_one() {
    const KILLS: u32 = 40;
    let sandbox = sandbox!();
    remove_plugins(&sandbox);
    let versions = ["a", "b"].map(|mark| {
        let mut files = plugin(&sandbox, &[("description", mark)]);
        files.extend((0..10).map(|index| (format!("frozen/data/{index}"), mark.repeat(1000).into_bytes())));
        sandbox.write(format!("{mark}.zip"), zip(&files));
        files
    });
    let is_there = |files: &Files| {
        files.iter().all(|(name, bytes)| fs::read(sandbox.home().join("plugins").join(name)).is_ok_and(|b| b == *bytes))
    };
    let started = Instant::now();
    sandbox.run("plugin install a.zip").exits(0);
    let whole_install = started.elapsed();

    for kill in 0..KILLS {
        let other = if is_there(&versions[0]) { "b.zip" } else { "a.zip" };
        let mut install = sandbox.command(["plugin", "install", other]).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_install * 3 / 2 * kill / KILLS);
        install.kill().unwrap();
        install.wait().unwrap();
        assert_eq!(origin(&sandbox, "frozen"), "installed");
        assert!(versions.iter().any(is_there), "after kill {kill}");
    }
    let racing = ["a.zip", "b.zip"].map(|archive| {
        sandbox.command(["plugin", "install", archive]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    for install in racing {
        Outcome::from(install.wait_with_output().unwrap()).exits(0);
    }
    assert!(versions.iter().any(is_there));
}
