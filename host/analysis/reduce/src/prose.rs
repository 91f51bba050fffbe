//! Users' names and vendors' words, made fit for a sentence.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::{Device, DeviceKind, Fallback};

use crate::units::exact;

const NAMES_IN_A_LIST: usize = 3;
const LONGEST_NAME: usize = 120;
const LONGEST_KERNEL_NAME: usize = 48;
/// A longer name with no dot or slash in it is a library's, for a tuned kernel.
const LONGEST_LAYER_NAME: usize = 72;

/// Such as `a, b, c and 4 more`.
pub fn list(names: &[impl AsRef<str>]) -> String {
    let mut shown: Vec<String> = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        if shown.len() == NAMES_IN_A_LIST {
            break;
        }
        // Instances of one template differ only in what is left out.
        let short = short_name(name);
        if short == name || !shown.contains(&short) {
            shown.push(short);
        }
    }
    match (names.len() - shown.len(), shown.split_last()) {
        (0, Some((last, others))) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        (0, _) => shown.concat(),
        (more, _) => format!("{} and {} more", shown.join(", "), exact(more as u64)),
    }
}

/// Names for an error, where the user may need to find theirs: the first twelve, and how many more.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// A variant of an enum, as the report spells it.
pub fn word(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// An error's lines, on one line.
pub fn sentences(lines: &str) -> String {
    Vec::from_iter(lines.lines().map(|line| line.trim().trim_end_matches('.'))).join(". ") + "."
}

/// A kind of device, as a sentence names it.
pub fn device(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Npu => "NPU",
        DeviceKind::Gpu => "GPU",
        DeviceKind::Cpu => "CPU",
        DeviceKind::Emulator => "emulated NPU",
        _ => "accelerator",
    }
}

/// A profile's accelerator, as a sentence names it.
pub fn accelerator(it: &Device) -> &'static str {
    match it.emulates {
        Some(DeviceKind::Gpu) => "emulated GPU",
        _ => device(it.kind.unwrap_or(DeviceKind::Npu)),
    }
}

/// Spells out the characters that could move a terminal's cursor, or reorder the text around them.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A name that a sentence can hold. A long kernel's loses its namespaces, its template's arguments and its tuning.
pub fn short_name(name: &str) -> String {
    let name = without_signature(name);
    if name.len() <= LONGEST_KERNEL_NAME {
        return name.to_owned();
    }
    if let Some(function) = mangled_function(name) {
        return clipped_at(function, LONGEST_KERNEL_NAME);
    }
    let template = name.split_once('<').filter(|_| name.ends_with('>'));
    let function = template.map_or(name, |(function, _)| function);
    let function = function.rsplit_once("::").map_or(function, |(_, own)| own);
    // A layer's name and a phrase need their ends.
    if function.contains(['/', '.', ' ']) || (template.is_none() && function.len() <= LONGEST_LAYER_NAME) {
        return clipped(name);
    }
    let arguments = if template.is_some() { "<…>" } else { "" };
    clipped_at(function, LONGEST_KERNEL_NAME) + arguments
}

/// The last of the names that open a mangled symbol, each after its length: `scale` in `_ZN3ops5scaleIfEEvPT_`.
fn mangled_function(name: &str) -> Option<&str> {
    let mut rest = name.strip_prefix("_Z")?.trim_start_matches(['N', 'L']);
    let mut function = None;
    loop {
        let (digits, text) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(0));
        let Some((own, after)) = digits.parse().ok().and_then(|length| text.split_at_checked(length)) else {
            return function;
        };
        function = Some(own);
        rest = after;
    }
}

/// A kernel's name without the return type and parameters of its C++ signature.
fn without_signature(name: &str) -> &str {
    let name = name.strip_prefix("void ").unwrap_or(name);
    let mut depth = 0;
    let opens_parameters = |&(_, letter): &(usize, char)| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    };
    let start = name.char_indices().rev().find(opens_parameters).filter(|_| name.ends_with(')'));
    start.map(|(start, _)| &name[..start]).filter(|head| !head.is_empty() && !head.ends_with(' ')).unwrap_or(name)
}

/// The start of a name that may be a page of C++.
pub fn clipped(name: &str) -> String {
    clipped_at(name, LONGEST_NAME)
}

fn clipped_at(name: &str, letters: usize) -> String {
    name.char_indices().nth(letters).map_or_else(|| name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

/// The nodes with their types, under each of the provider's commonest reasons.
pub fn describe_fallbacks(nodes: &[&Fallback]) -> String {
    let mut by_reason = BTreeMap::<Option<&str>, Vec<String>>::new();
    for node in nodes {
        let name =
            if node.op_type.is_empty() { node.name.clone() } else { format!("{} ({})", node.name, node.op_type) };
        by_reason.entry(node.reason.as_deref()).or_default().push(name);
    }
    let mut by_reason = Vec::from_iter(by_reason);
    by_reason.sort_by_key(|(_, names)| Reverse(names.len()));
    let describe = |(reason, names): &(Option<&str>, Vec<String>)| match reason {
        Some(reason) => format!("{}, because \"{}\"", list(names), reason.trim().trim_end_matches('.')),
        None => list(names),
    };
    let mut clauses: Vec<_> = by_reason.iter().take(NAMES_IN_A_LIST).map(describe).collect();
    let others: usize = by_reason.iter().skip(NAMES_IN_A_LIST).map(|(_, names)| names.len()).sum();
    if others > 0 {
        clauses.push(format!("and {} more for other reasons", exact(others as u64)));
    }
    clauses.join("; ")
}

#[cfg(test)]
mod tests {
    use super::list;

    #[test]
    fn a_list_names_kernels_without_their_signatures() {
        let names = ["void scale<(type)8>(float*, void (*)())", "act (Sinh)", "/a/Relu"];
        assert_eq!(list(&names), "scale<(type)8>, act (Sinh) and /a/Relu");
    }

    #[test]
    fn a_long_kernel_is_named_by_its_function_and_a_long_layer_in_full() {
        let kernel = |kind| format!("void at::native::(anonymous namespace)::pool<{kind}, at::Op<{kind}>>(int, char*)");
        let layer = "/encoder/layers.11/self_attention/output/projection/MatMul";
        let names = [&kernel("float"), &kernel("half"), &"Cijk_MT64x64".repeat(20), layer];
        let expected = format!("pool<…>, {}…, {layer} and 1 more", "Cijk_MT64x64".repeat(4));
        assert_eq!(list(&names), expected);
        assert_eq!(
            list(&["_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256ELi16EEEvPT0_PT_"]),
            "add_rmsnorm_quant_kernel"
        );
    }
}
