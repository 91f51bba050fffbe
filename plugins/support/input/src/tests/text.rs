use super::{gzip, source};
use crate::limits::{GZIP_RATIO_FROM_BYTES, LOG_BYTES, MAX_LINE_BYTES};
use crate::{Head, Lines, Source, json, strip_ansi};

fn lines(bytes: impl Into<Vec<u8>>) -> Vec<String> {
    let (mut lines, mut all) = (Lines::new(source(bytes)), Vec::new());
    while let Some(line) = lines.next_line().unwrap() {
        all.push(line.text.to_owned());
    }
    all
}

#[test]
fn every_encoding_gives_the_same_lines() {
    // Long enough for a surrogate pair to straddle the decoder's chunks.
    let text = "a first line of plain text, some thirty characters long\n".repeat(4) + &"µ🙂\n🙂".repeat(9000);
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{mark}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let saved = [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        gzip(&utf16("\u{feff}", u16::to_le_bytes)),
    ];
    for (index, bytes) in saved.into_iter().enumerate() {
        assert!(lines(bytes).iter().eq(text.lines()), "form {index}");
    }
    for unmarked in [utf16("", u16::to_le_bytes), utf16("", u16::to_be_bytes)] {
        let error = Source::from_bytes("log", unmarked).err().unwrap();
        assert!(error.message.contains("UTF-16 without a byte-order mark"), "{error}");
    }
}

#[test]
fn bytes_that_are_not_utf8_are_refused_unless_the_file_is_cut_there() {
    let text = b"[\n\"caf\xe9\", \"caf\xe8\"]\n";
    let errors = [Lines::new(source(text)).next_line().err(), json::walk(source(text), &["*"], |_| Ok(())).err()];
    for error in errors.map(Option::unwrap) {
        assert!(error.message.contains("line 2 is not UTF-8"), "{error}");
    }
    assert_eq!(Lines::new(source(b"caf\xc3 1\n")).lossy().next_line().unwrap().unwrap().text, "caf\u{fffd} 1");
    assert_eq!(lines(b"one\ncaf\xc3"), ["one", "caf\u{fffd}"]);
}

#[test]
fn a_last_line_without_a_line_end_is_marked() {
    let mut lines = Lines::new(source("one\ntw"));
    assert!(!lines.next_line().unwrap().unwrap().unterminated);
    let last = lines.next_line().unwrap().unwrap();
    assert_eq!((last.text, last.number, last.unterminated), ("tw", 2, true));
}

#[test]
fn a_cut_off_gzip_file_gives_what_it_holds() {
    let packed = gzip((0..20_000).map(|n| format!("{n}\n")).collect::<String>().as_bytes());
    let mut lines = Lines::new(source(&packed[..packed.len() / 2]));
    let mut count = 0;
    while lines.next_line().unwrap().is_some() {
        count += 1;
    }
    assert!((5_000..15_000).contains(&count), "{count}");
    assert!(lines.losses().is_cut());
}

#[test]
fn an_endless_line_is_refused() {
    let error = Lines::new(source(vec![b'x'; MAX_LINE_BYTES + (2 << 20)])).next_line().unwrap_err();
    assert!(error.to_string().contains("line 1 is longer than the limit"), "{error}");
}

#[test]
fn a_gzip_bomb_is_refused() {
    let megabytes = (GZIP_RATIO_FROM_BYTES >> 20) as usize + 1;
    let mut bomb = source(gzip(&vec![0; 1 << 20]).repeat(megabytes));
    let error = std::io::copy(&mut bomb, &mut std::io::sink()).unwrap_err();
    assert!(bomb.error(&error).to_string().contains("unpacks to more than 64 MiB"), "{error}");
}

#[test]
fn terminal_escapes_are_removed() {
    assert_eq!(strip_ansi("\x1b[1;32mconv\x1b[0m \x1b]0;title\x07done\x1b"), "conv done");
}

#[test]
fn console_output_is_found_beyond_the_head_of_a_log() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let found = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).unwrap();
        let find = |head: &Head| head.contains("the report").then_some(());
        let later = Head::read(file.path()).unwrap().find_later(file.path(), find);
        (later.is_some(), Head::find_anywhere(file.path(), find).is_some())
    };
    let after = |line: &str, bytes: usize| line.repeat(bytes / line.len()) + "the report\n";
    let log = after("step 1, loss 0.5\n[[1 2]]\n", 100_000);
    assert_eq!(found(log.as_bytes()), (true, true));
    assert_eq!(found(&gzip(log.as_bytes())), (true, true));
    assert_eq!(
        found(&format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        (true, true)
    );

    assert_eq!(found((log + &"more lines\n".repeat(9000)).as_bytes()), (false, true));
    assert_eq!(found(&gzip(after("a line\n", LOG_BYTES + 100).as_bytes())), (false, true));
    for line in ["{\"step\": 1}\n", "conv 1,2,3\n"] {
        assert_eq!(found(after(line, 100_000).as_bytes()), (false, true), "{line}");
    }
}

#[test]
fn a_header_may_run_past_the_head() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let counters: String = (0..6000).map(|number| format!("COUNTER[{number}],")).collect();
    std::fs::write(file.path(), format!("Title\nName,{counters}End\n{}", "a,1\n".repeat(100_000))).unwrap();
    let head = Head::read(file.path()).unwrap();
    assert!(head.has_columns(&[&["Name"], &["End"]]));
    assert_eq!(head.bytes().len(), 96 << 10);
}
