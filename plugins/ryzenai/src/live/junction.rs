//! Another path to Windows ML's package. Some versions of AMD's compiler pass their own folder to other programs
//! without quotes, and so fail under `Program Files\WindowsApps` (onnxruntime issue 25872).

use std::path::{Path, PathBuf};

const PACKAGES_FOLDER: &str = "WindowsApps";
const LINKS_FOLDER: &str = "wmk-packages";

/// A link to `root` below the user's `temporary` folder, where one is needed and can be had. Otherwise `root`, from
/// which other versions compile.
pub(super) fn without_spaces(root: &Path, temporary: &Path, create: impl FnOnce(&Path, &Path)) -> PathBuf {
    let has_space = |path: &Path| path.to_string_lossy().contains(' ');
    let is_package = root.parent().is_some_and(|parent| parent.ends_with(PACKAGES_FOLDER));
    // A package's folder is named after its version, so an update gets a new link.
    let link = temporary.join(LINKS_FOLDER).join(root.file_name().unwrap_or_default());
    if !is_package || !has_space(root) || has_space(&link) {
        return root.to_owned();
    }
    let leads_to_root = || link.read_link().is_ok_and(|target| target == root);
    if !leads_to_root() && std::fs::create_dir_all(temporary.join(LINKS_FOLDER)).is_ok() {
        create(&link, root);
    }
    // This also accepts a link that another worker has just made.
    if leads_to_root() { link } else { root.to_owned() }
}

/// A junction, unlike a symbolic link, needs no privilege.
#[cfg(windows)]
pub(super) fn create(link: &Path, target: &Path) {
    _ = ::junction::create(target, link);
}

/// Only Windows has such packages.
#[cfg(not(windows))]
pub(super) fn create(_link: &Path, _target: &Path) {}

/// A symbolic link stands in for the junction.
#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const PACKAGE: &str = "Microsoft.WinML.AMD.NPU.EP.Framework.2_1.8.75.0_x64__8wekyb3d8bbwe";

    fn symlink(link: &Path, target: &Path) {
        _ = std::os::unix::fs::symlink(target, link);
    }

    #[test]
    fn a_package_is_reached_through_a_link_that_is_made_once() {
        let drive = tempfile::tempdir().unwrap();
        let root = drive.path().join("Program Files/WindowsApps").join(PACKAGE);
        let link = without_spaces(&root, drive.path(), symlink);
        assert_eq!(link, drive.path().join(LINKS_FOLDER).join(PACKAGE));
        assert_eq!(link.read_link().unwrap(), root);
        assert_eq!(without_spaces(&root, drive.path(), |_, _| panic!("it is there already")), link);
    }

    #[test]
    fn the_folder_itself_serves_where_a_link_is_useless_or_leads_elsewhere() {
        let drive = tempfile::tempdir().unwrap();
        let sdk = drive.path().join("Program Files/RyzenAI/1.7.0");
        assert_eq!(without_spaces(&sdk, drive.path(), symlink), sdk);

        let root = drive.path().join("Program Files/WindowsApps").join(PACKAGE);
        assert_eq!(without_spaces(&root, &drive.path().join("Ada Lovelace"), symlink), root);
        assert_eq!(without_spaces(&root, drive.path(), |_, _| {}), root);
        assert_eq!(without_spaces(&root, drive.path(), |link, _| symlink(link, &sdk)), root);
    }
}
