//! Shortens a column of names where that loses least.

use std::collections::HashMap;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "…";

/// Each name within `width` columns. Names that differ stay different where the width allows.
pub fn shorten_all(names: &[String], width: usize) -> Vec<String> {
    if names.iter().all(|name| name.width() <= width) {
        return names.to_vec();
    }
    let mut uses: HashMap<&str, usize> = HashMap::new();
    names.iter().flat_map(|name| name.split('/')).for_each(|part| *uses.entry(part).or_default() += 1);
    let short: Vec<String> = names.iter().map(|name| shorten(name, width, &uses)).collect();

    let mut sharing: HashMap<&str, Vec<&str>> = HashMap::new();
    short.iter().zip(names).for_each(|(short, name)| sharing.entry(short).or_default().push(name));
    sharing.values_mut().for_each(Vec::dedup);
    let distinct = |(short, name): (&String, &String)| match sharing[&**short].iter().find(|other| **other != name) {
        Some(twin) if name.width() > width => around_difference(short, name, twin, width),
        _ => short.clone(),
    };
    short.iter().zip(names).map(distinct).collect()
}

fn shorten(name: &str, width: usize, uses: &HashMap<&str, usize>) -> String {
    let mut name = name.to_owned();
    let steps: [&dyn Fn(&str) -> String; 4] = [
        &|name| collapse(name.strip_prefix("void ").unwrap_or(name), '(', ')'),
        &|name| collapse(name, '<', '>'),
        &without_namespaces,
        &|name| without_common_parts(name, width, uses),
    ];
    for (index, step) in steps.into_iter().enumerate() {
        // Brackets in other names hold the very thing that tells them apart.
        let is_cpp = name.contains("::") || name.starts_with("void ") || name.contains(", ") || name.contains('<');
        if name.width() > width && (is_cpp || index == steps.len() - 1) {
            name = step(&name);
        }
    }
    if name.width() <= width {
        return name;
    }
    let tail = take(name.chars().rev(), width.saturating_sub(1) / 2).chars().rev().collect::<String>();
    take(name.chars(), width.saturating_sub(tail.width() + 1)) + GAP + &tail
}

/// Empties the outermost brackets of a kind.
fn collapse(name: &str, open: char, close: char) -> String {
    let (mut depth, mut short) = (0, String::new());
    for character in name.chars() {
        if character == open {
            depth += 1;
        } else if character == close && depth > 0 {
            depth -= 1;
            short.extend((depth == 0).then(|| format!("{open}{GAP}{close}")));
        } else if depth == 0 {
            short.push(character);
        }
    }
    if depth == 0 { short } else { name.to_owned() }
}

fn without_namespaces(name: &str) -> String {
    name.rsplit_once("::").map_or_else(|| name.to_owned(), |(_, function)| format!("{GAP}{function}"))
}

/// Drops the parts of a path that most other names have too. The last part, and those with a number, go last.
fn without_common_parts(name: &str, width: usize, uses: &HashMap<&str, usize>) -> String {
    const MOST_PARTS: usize = 64;
    let mut parts: Vec<&str> = name.trim_start_matches('/').splitn(MOST_PARTS, '/').collect();
    let mut order: Vec<usize> = (0..parts.len() - 1).collect();
    let has_number = |part: &str| part.contains(|c: char| c.is_ascii_digit() || c == '*');
    order.sort_by_key(|&index| (has_number(parts[index]), std::cmp::Reverse(uses.get(parts[index]).copied())));
    let mut short = name.to_owned();
    for index in order {
        parts[index] = GAP;
        let mut kept = parts.clone();
        kept.dedup_by(|a, b| *a == GAP && *b == GAP);
        short = kept.join("/");
        if short.width() <= width {
            break;
        }
    }
    short
}

/// The beginning of the short form, then the place where the name first differs from its twin.
fn around_difference(short: &str, name: &str, twin: &str, width: usize) -> String {
    const LEAD_IN: usize = 4;
    let same = name.chars().zip(twin.chars()).take_while(|(a, b)| a == b).count();
    let head = match same > width / 2 + LEAD_IN {
        true => take(short.chars(), width / 2).trim_end_matches(GAP).to_owned() + GAP,
        false => String::new(),
    };
    let rest = name.chars().skip(if head.is_empty() { 0 } else { same - LEAD_IN });
    let middle = take(rest.clone(), width.saturating_sub(head.width() + 1));
    let end = if middle.chars().count() < rest.count() { GAP } else { "" };
    head + &middle + end
}

fn take(characters: impl Iterator<Item = char>, width: usize) -> String {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn short(names: &[&str], width: usize) -> Vec<String> {
        shorten_all(&names.iter().map(ToString::to_string).collect::<Vec<_>>(), width)
    }

    #[test]
    fn paths_lose_the_parts_that_they_share() {
        let names = ["/model/encoder/layer.0/attention/MatMul", "/model/encoder/layer.1/intermediate/MatMul"];
        assert_eq!(short(&names, 30), ["…/layer.0/attention/MatMul", "…/layer.1/intermediate/MatMul"]);
    }

    #[test]
    fn kernels_lose_their_arguments_before_their_name() {
        let kernel = "void at::native::reduce_kernel<512, 1, Op<float, 4>>(Op<float, 4>, int)";
        assert_eq!(short(&[kernel], 60), ["at::native::reduce_kernel<512, 1, Op<float, 4>>(…)"]);
        assert_eq!(short(&[kernel], 24), ["…reduce_kernel<…>(…)"]);
    }

    #[test]
    fn names_that_differ_only_in_the_middle_stay_different() {
        let names = [
            "Cijk_Ailk_Bljk_SB_MT128x64x16_MI32x32x2x1_SN_1LDSB0",
            "Cijk_Ailk_Bljk_SB_MT256x64x16_MI32x32x2x1_SN_1LDSB0",
        ];
        assert_eq!(short(&names, 24), ["Cijk_Ailk_Bl…B_MT128x64…", "Cijk_Ailk_Bl…B_MT256x64…"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_name_fits(names in prop::collection::vec("[ab/<>(),: 漢é]{0,60}", 1..5), width in 12usize..40) {
            prop_assert!(shorten_all(&names, width).iter().all(|name| name.width() <= width));
        }
    }
}
