//! Commands for people to paste.

/// A command as a shell reads it back, with users' text kept as text.
pub fn quoted(words: &[String]) -> String {
    let is_plain = |word: &str| word.chars().all(|letter| letter.is_alphanumeric() || "-_=.,:/@+".contains(letter));
    let quote = |word: &str| match is_plain(word) {
        true => word.to_owned(),
        // PowerShell doubles a quote, where a Unix shell steps outside the quotes for it.
        false => format!("'{}'", word.replace('\'', if cfg!(windows) { "''" } else { r"'\''" })),
    };
    // A shell finds the home folder only where that stands outside the quotes.
    let quote = |word: &String| match word.strip_prefix('~').filter(|rest| rest.starts_with(std::path::is_separator)) {
        Some(rest) if cfg!(windows) => format!("($HOME + '{}')", rest.replace('\'', "''")),
        Some(rest) => format!("~/{}", quote(&rest[1..])),
        None => quote(word),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
