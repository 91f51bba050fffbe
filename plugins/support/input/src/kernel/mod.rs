//! What a kernel's name says about it, on any vendor's device.

mod collective;
mod precision;

use std::borrow::Cow;

pub use collective::{CollectiveType, collective};
use cpp_demangle::{DemangleOptions, Symbol};
pub use precision::{precision, precision_of_kernel};

/// The function's own name, which can stand for its type: `scale` for `void ops::scale<float>(float*)`, mangled or not.
pub fn function(name: &str) -> String {
    // Tensile names a matrix product by its index order and types, then by dozens of tuning parameters.
    if name.starts_with("Cijk_") {
        return name.split_once("_MT").map_or(name, |(product, _)| product).to_owned();
    }
    let name = demangled(name);
    // A name that the user gave, such as `layer 1`, is no signature.
    let is_signature = name.contains(['(', '<']) || name.contains("::");
    words(&name).last().filter(|_| is_signature).map_or(&*name, |word| word).to_owned()
}

fn demangled(name: &str) -> Cow<'_, str> {
    // The library would also take a bare type, and turn a kernel called `f` into `float`.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let options = DemangleOptions::new().no_params().no_return_type();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).map_or(name.into(), Cow::Owned)
}

/// The words of a signature, without its template arguments and parameters: `void`, `ops` and `scale`.
fn words(name: &str) -> Vec<&str> {
    let (mut depth, mut word_start, mut words) = (0usize, None, Vec::new());
    for (at, character) in name.char_indices().chain([(name.len(), ' ')]) {
        if depth == 0 && (character.is_alphanumeric() || matches!(character, '_' | '.' | '-' | '$')) {
            word_start.get_or_insert(at);
            continue;
        }
        words.extend(word_start.take().map(|start| &name[start..at]));
        match character {
            '(' if depth == 0 && !name[at..].starts_with("(anonymous namespace)") => break,
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    words
}
