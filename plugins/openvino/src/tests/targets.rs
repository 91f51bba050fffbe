//! Which targets can be checked. The compiler itself is tested under Wine, by `.ci/windows`.

use wmk_plugin_api::{Compile, ErrorKind, Targets};

use super::*;

#[test]
fn the_compiler_is_found_by_its_files_on_any_system() {
    for (library, compiler) in [
        ("libopenvino_c.so.2641", "libopenvino_intel_npu_compiler.so"),
        ("openvino_c.dll", "openvino_intel_npu_compiler.dll"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut request = Targets::default();
        request.runtimes.insert("openvino".to_owned(), folder.path().to_owned());
        for name in [library, "openvino_intel_npu_compiler_loader.dll"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let found = OpenVino.targets(&request).unwrap();
        assert!(found.available.is_empty() && found.missing["lunar-lake"].contains("Wine"), "{found:?}");

        std::fs::write(folder.path().join(compiler), "").unwrap();
        let found = OpenVino.targets(&request).unwrap();
        assert_eq!((found.available.len(), found.missing.len()), (manifest().targets.len(), 0));
    }
}

#[test]
fn an_unknown_target_is_invalid_and_one_without_a_compiler_is_unavailable() {
    for (target, kind) in [("tiger-lake", ErrorKind::Invalid), ("lunar-lake", ErrorKind::Unavailable)] {
        let mut request = Compile::default();
        request.target = target.to_owned();
        assert_eq!(OpenVino.compile(&request).unwrap_err().kind, kind);
    }
}

#[test]
fn each_target_has_the_platform_that_its_title_names() {
    for target in manifest().targets {
        let platform = crate::compile::platform(&target).unwrap();
        assert!(target.title.ends_with(&format!("(NPU {platform})")), "{target:?}");
    }
}
