//! What the targets share: their seeds, and a mutator that knows numbers, words and lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wmk_plugin_api::Plugin;

/// Where `cargo fuzz run TARGET` keeps its corpus.
fn corpus(target: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target)
}

fn seed(target: &str, name: &str, input: &[u8]) {
    std::fs::create_dir_all(corpus(target)).unwrap();
    std::fs::write(corpus(target).join(name), input).unwrap();
}

/// The undamaged inputs in a target's corpus, in order of name.
pub fn samples_of(target: &str) -> Vec<Vec<u8>> {
    let paths: BTreeSet<PathBuf> = corpus(target).read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    let is_sample = |path: &&PathBuf| path.file_name().unwrap().to_string_lossy().contains("sample-");
    paths.iter().filter(is_sample).map(|path| std::fs::read(path).unwrap()).collect()
}

/// Seeds a target that is no plugin's with `generated`, and with the inputs that are kept for it.
pub fn seed_with(target: &str, generated: Vec<Vec<u8>>) {
    wmk_damage::inputs_with(target, generated).iter().for_each(|(name, input)| seed(target, name, input));
}

/// Seeds a plugin's own target, `input` with its files, and `protocol` with what it sends.
pub fn seed_plugin<P: Plugin>(target: &str) {
    for (name, input) in wmk_damage::inputs::<P>(target) {
        seed(target, &name, &input);
        if name.starts_with("sample-") {
            let sent = wmk_damage::transcript::write(wmk_damage::import::<P>(&input));
            seed("protocol", &format!("{target}-{name}"), &sent);
        }
    }
    for (index, (_, content)) in P::SAMPLES.iter().enumerate() {
        seed("input", &format!("{target}-{index}"), &content[..content.len().min(2000)]);
    }
}

/// Takes turns with libFuzzer's own mutations.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    if seed.is_multiple_of(3) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let mutated = wmk_damage::mutate(&data[..size], seed.into());
    let size = mutated.len().min(max_size);
    data[..size].copy_from_slice(&mutated[..size]);
    size
}

/// Makes a program a target that runs `$seed` once, and `$check` on each input.
#[macro_export]
macro_rules! target {
    ($seed:expr, $check:expr) => {
        libfuzzer_sys::fuzz_target!(init: $seed, |input: &[u8]| { $check(input); });
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
    };
}

/// The target of one plugin. Each needs a program of its own, since all plugins export the same symbol.
#[macro_export]
macro_rules! plugin_target {
    ($plugin:ty) => {
        $crate::target!($crate::seed_plugin::<$plugin>(env!("CARGO_BIN_NAME")), wmk_damage::import::<$plugin>);
    };
}
