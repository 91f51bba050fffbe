//! Makes the runtime's messages fit to show.

/// An error of the runtime's, as [`plain`] makes it.
pub(crate) fn cause(error: &ort::Error) -> String {
    plain(error.message())
}

/// The message on one line, without the C++ source positions and signatures that exceptions carry.
pub(crate) fn plain(message: &str) -> String {
    let message = message.replace("[ONNXRuntimeError] : 1 : FAIL : ", "");
    // A failure to load runs straight into its cause.
    let message = message.replace(" failed:", " failed: ");
    let (mut words, mut kept) = (message.split_whitespace(), Vec::new());
    while let Some(word) = words.next() {
        if !is_source_position(word) {
            kept.push(word);
        } else if let Some(length) = signature_length(words.clone()) {
            words.nth(length - 1);
        }
    }
    kept.join(" ").trim_end_matches('.').to_owned()
}

fn is_source_position(word: &str) -> bool {
    word.rsplit_once(':').is_some_and(|(file, line)| {
        line.parse::<u32>().is_ok() && [".h", ".cc", ".cpp"].iter().any(|extension| file.ends_with(extension))
    })
}

/// The words of the signature that these start with, if they do. A short return type comes before the name.
fn signature_length<'a>(words: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    words.clone().take(4).find(|word| word.contains("::") && word.contains('('))?;
    let (mut depth, mut is_open) = (0, false);
    let last = words.clone().position(|word| {
        is_open |= word.contains('(');
        depth += word.matches('(').count().cast_signed() - word.matches(')').count().cast_signed();
        is_open && depth <= 0
    })?;
    Some(last + 1 + words.skip(last + 1).take_while(|&word| word == "const").count())
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn positions_and_signatures_go_and_the_cause_stays() {
        let thrown =
            "Name:'a' /src/op.cc:91 virtual Status ort::Op::Run(const ort::Shape&, bool) const Bad shape (2).\n";
        assert_eq!(plain(thrown), "Name:'a' Bad shape (2)");
        assert_eq!(plain("backend.cc:12 LoadLibrary Unable to load (error 2)"), "LoadLibrary Unable to load (error 2)");
    }
}
