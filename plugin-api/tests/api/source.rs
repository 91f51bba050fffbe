use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn list(folder: &Path, files: &mut BTreeSet<PathBuf>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            list(&path, files);
        } else {
            files.insert(path);
        }
    }
}

#[test]
fn the_copy_for_new_projects_has_every_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = BTreeSet::new();
    list(&root.join("src"), &mut files);
    list(&root.join("include"), &mut files);
    assert_eq!(wmk_plugin_api::source::FILES.iter().map(|(path, _)| root.join(path)).collect::<BTreeSet<_>>(), files);
}
