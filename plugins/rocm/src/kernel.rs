//! What a kernel's name says about it.

use wmk_plugin_api::Class;

/// The name without the quotes and descriptor suffix that the legacy tools leave on it.
pub fn undecorated(name: &str) -> &str {
    let name = name.trim().trim_matches('"');
    name.strip_suffix(" [clone .kd]")
        .or_else(|| name.strip_suffix(" (.kd)"))
        .or_else(|| name.strip_suffix(".kd"))
        .unwrap_or(name)
}

/// The function's own name, which stands for its type: `scale` for `void ops::scale<float>(float*)`.
pub fn function(name: &str) -> &str {
    // Tensile names a matrix product by its index order and types, then by dozens of tuning parameters.
    if name.starts_with("Cijk_") {
        return name.split_once("_MT").map_or(name, |(product, _)| product);
    }
    if let Some(function) = name.strip_prefix("_Z").and_then(mangled_function) {
        return function;
    }
    let (mut depth, mut word_start, mut last_word) = (0usize, None, name);
    for (at, character) in name.char_indices().chain([(name.len(), ' ')]) {
        if depth == 0 && (character.is_alphanumeric() || matches!(character, '_' | '.' | '-' | '$')) {
            word_start.get_or_insert(at);
            continue;
        }
        if let Some(start) = word_start.take() {
            last_word = &name[start..at];
        }
        match character {
            '(' if depth == 0 && !name[at..].starts_with("(anonymous namespace)") => break,
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    last_word
}

/// The last of the length-prefixed names that open an Itanium symbol: `scale` for `N3ops5scaleEPf`.
fn mangled_function(symbol: &str) -> Option<&str> {
    let is_nested = symbol.starts_with('N');
    let (mut rest, mut function) = (symbol.trim_start_matches(['N', 'L']), None);
    while function.is_none() || is_nested {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let Some((name, after)) = rest[..digits].parse().ok().and_then(|n| rest[digits..].split_at_checked(n)) else {
            break;
        };
        (function, rest) = (Some(name), after);
    }
    function.filter(|name| !name.is_empty())
}

/// RCCL's collectives, and the runtime's own copies and fills, run as kernels too.
pub fn class(function: &str) -> Class {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| function.starts_with(prefix));
    if starts(&["nccl", "rccl", "msccl"]) {
        Class::Communication
    } else if starts(&["__amd_rocclr_copy", "__amd_rocclr_fill"]) {
        Class::Transfer
    } else {
        Class::Compute
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_is_the_function_without_scope_templates_or_parameters() {
        for name in [
            "scale",
            "scale.kd",
            "\"void scale<double>(double*, int) [clone .kd]\"",
            "void ops::(anonymous namespace)::scale<4, ops::run(int)::{lambda(float)#1}>(int, float (*)(float))",
            "std::enable_if<(3==2), void>::type ops::scale<2>(float*)",
            "_ZN3ops5scaleILi4EEEvPf",
            "_Z5scale4Args",
        ] {
            assert_eq!(function(undecorated(name)), "scale", "{name}");
        }
    }
}
