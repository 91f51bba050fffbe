//! Requests for the tests that call a plugin directly, with its real, pinned runtimes.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use wmk_plugin_api::{DeviceKind, ElementType, Manifest, Open, Plugin, Runtimes, Tensor};

/// Installs the plugin's runtimes with pip, once for each target folder.
pub fn runtimes<P: Plugin>() -> Runtimes {
    let manifest: Manifest = serde_json::from_str(P::MANIFEST).unwrap();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let lock = std::fs::File::create(root.join("pip.lock")).unwrap();
    lock.lock().unwrap();
    let install = |name: &str, version: &str| {
        let folder = root.join(format!("{name}-{version}"));
        if !folder.exists() {
            let partial = TempDir::new_in(root).unwrap();
            let mut pip = Command::new("python3");
            pip.args(
                "-m pip install --quiet --no-deps --no-compile --only-binary :all: --python-version 3.12".split(' '),
            );
            assert!(
                pip.arg("--target").arg(partial.path()).arg(format!("{name}=={version}")).status().unwrap().success()
            );
            std::fs::rename(partial.keep(), &folder).unwrap();
        }
        folder
    };
    manifest.runtimes.iter().map(|runtime| (runtime.name.clone(), install(&runtime.name, &runtime.version))).collect()
}

/// A request to open `model.onnx` in `folder`.
pub fn open<P: Plugin>(folder: &TempDir, device: DeviceKind, inputs: Vec<Tensor>) -> Open {
    let mut request = Open::default();
    request.model = folder.path().join("model.onnx");
    request.device = device;
    request.inputs = inputs;
    [request.raw_dir, request.work_dir] =
        ["raw", "work"].map(|name| TempDir::with_prefix_in(name, folder).unwrap().keep());
    request.runtimes = runtimes::<P>();
    request
}

/// Writes a float tensor into `folder`.
pub fn floats(folder: &TempDir, name: &str, shape: &[u64], values: &[f32]) -> Tensor {
    let path = folder.path().join(format!("{name}.bin"));
    std::fs::write(&path, values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()).unwrap();
    Tensor::new(name, ElementType::F32, shape.to_vec(), path)
}

pub fn read_floats(tensor: &Tensor) -> Vec<f32> {
    std::fs::read(&tensor.path).unwrap().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}
