//! Damages captures and checks that a plugin copes. The fuzz targets use it, and so does one test in each plugin.

mod findings;
pub mod folder;
mod mutation;
pub mod transcript;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

pub use findings::check_findings;
pub use mutation::mutate;
use wmk_plugin_api::{Capture, Collector, ErrorKind, Import, Plugin, Sink, validate};

/// Damaged copies of each input in a test. The fuzzers go further.
const COPIES: u64 = 60;

/// The files of `tools/fuzz/inputs/<target>`, by name.
fn kept_inputs(target: &str) -> BTreeMap<String, Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tools/fuzz/inputs").join(target);
    let files = folder.read_dir().into_iter().flatten().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
}

/// `generated`, and the inputs that are kept for `target`.
pub fn inputs_with(target: &str, generated: Vec<Vec<u8>>) -> BTreeMap<String, Vec<u8>> {
    let generated = generated.into_iter().enumerate().map(|(index, input)| (format!("generated-{index}"), input));
    generated.chain(kept_inputs(target)).collect()
}

/// Each of the plugin's samples as a packed [`folder`], and the inputs that are kept for its target.
pub fn inputs<P: Plugin>(target: &str) -> BTreeMap<String, Vec<u8>> {
    let mut inputs = kept_inputs(target);
    for (path, content) in P::SAMPLES {
        let capture = path.split('/').next().unwrap_or(path);
        folder::pack(inputs.entry(format!("sample-{capture}")).or_default(), path, content);
    }
    inputs
}

/// Probes and imports a packed [`folder`] as the host does, and returns the profiles.
///
/// # Panics
/// Unless each claim gives profiles that can be analysed, or an error that blames the input.
pub fn import<P: Plugin>(packed: &[u8]) -> Vec<Capture> {
    let (root, work) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let files = folder::unpack(packed, root.path());
    let claims = P::default().probe(&files).expect("a probe should pass over what it can't read");
    let mut requests: Vec<_> = claims.into_iter().map(|claim| Import::new(claim, work.path().into())).collect();
    if requests.is_empty() && !files.is_empty() {
        // As with `--plugin`.
        requests.push(Import::forced(files, work.path().into()));
    }
    // Plugins have quicker paths for when nobody wants attributes.
    requests.iter_mut().for_each(|request| request.attributes = packed.len().is_multiple_of(2));
    requests.iter().flat_map(answer::<P>).collect()
}

/// Unlike `testing::import`, this allows a profile that contradicts itself, as a damaged capture may.
fn answer<P: Plugin>(request: &Import) -> Vec<Capture> {
    let mut captures = Vec::new();
    let mut collector = Collector::new(|capture| captures.push(capture));
    let outcome = P::default().import(request, &mut Sink::new(&mut collector));
    assert_eq!(collector.breach(), None);
    if let Err(error) = outcome {
        use ErrorKind::{Broken, Empty, Limit, NeedsConversion, NotMine};
        assert!(matches!(error.kind, NotMine | Broken | NeedsConversion | Limit | Empty), "{error:?}");
        return Vec::new();
    }
    assert!(!captures.is_empty(), "the import succeeded with no profile");
    let fatal: Vec<_> = captures.iter().flat_map(validate).filter(|violation| violation.rule.is_fatal()).collect();
    assert!(fatal.is_empty(), "{fatal:?}");
    captures
}

/// Runs `check` on each input, and on damaged copies that are the same every time.
///
/// # Panics
/// If `check` does. The input is then left in a file, for `cargo fuzz run TARGET FILE`.
pub fn try_copies(inputs: &BTreeMap<String, Vec<u8>>, copies: u64, check: impl Fn(&[u8])) {
    assert!(!inputs.is_empty(), "there is nothing to damage");
    for (name, input) in inputs {
        for copy in std::iter::once(input.clone()).chain((0..copies).map(|seed| mutate(input, seed))) {
            if catch_unwind(AssertUnwindSafe(|| check(&copy))).is_err() {
                let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
                std::fs::write(&path, copy).unwrap();
                panic!("a copy of `{name}` failed; it is in {}", path.display());
            }
        }
    }
}

/// A plugin's test: its samples can be read, and no damage to them or to its kept inputs makes [`import`] panic.
pub fn check_plugin<P: Plugin>(target: &str) {
    let inputs = inputs::<P>(target);
    for (name, input) in inputs.iter().filter(|(name, _)| name.starts_with("sample-")) {
        assert!(!import::<P>(input).is_empty(), "`{name}` gives no profile");
    }
    try_copies(&inputs, COPIES, |input| drop(import::<P>(input)));
}
