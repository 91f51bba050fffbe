//! The readers of `wmk-input`, each held to a second opinion where there is one.
#![no_main]

use serde_json::Value;
use wmk_input::{Lines, Number, Row, Source, Table, Unit, json};

/// The size of the blocks in which tables are read.
const BLOCK_BYTES: usize = 1 << 20;

fn seeds() -> Vec<Vec<u8>> {
    let text = "a;b\r\n\"x\"\"\ny\";1.234,5\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let length = text.len() as u8;
    let cut_gzip = [&[0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 3, 1, length, 0, !length, 0xFF], text.as_bytes()].concat();
    vec![text.into(), utf16, cut_gzip]
}

fn check(input: &[u8]) {
    let open = |bytes: &[u8]| Source::from_bytes("input", bytes).ok();
    open(input).map(read_lines);
    open(input).map(|source| json::walk(source, &["*/*", "*/*/*/*"], |item| item.parse::<Value>().map(drop)));
    open(input).and_then(|source| Table::headerless(source, &["a", "b", "c"]).ok()).map(|t| in_turn(t.unquoted()));
    let table = |bytes: &[u8]| Table::new(open(bytes)?, &[]).ok();
    table(input).map(in_turn);

    if let Ok(expected @ Value::Object(_)) = serde_json::from_slice::<Value>(input) {
        assert_eq!(open(input).and_then(|source| json::read::<Value>(source).ok()), Some(expected));
    }
    // A block ends inside the input. That is slow, so few inputs get it.
    if input.len() % 64 == 1 {
        let padded = [b"a,b,c\n", &*vec![b'x'; BLOCK_BYTES.saturating_sub(input.len() / 2)], b"\n", input].concat();
        assert_eq!(table(&padded).and_then(in_turn), table(&padded).and_then(in_parallel));
    }
}

fn read_lines(source: Source) {
    let mut lines = Lines::new(source);
    while let Ok(Some(line)) = lines.next_line() {
        assert!(!line.plain().contains(['\n', '\x1b']));
        line.text.split([',', ';', ' ']).for_each(check_number);
    }
}

fn check_number(text: &str) {
    let Some(number) = Number::parse(text) else { return };
    assert!(number.to_f64().is_finite());
    if let Ok(whole) = text.parse::<i64>() {
        assert_eq!(number.to_i64(), Some(whole));
        let nanos = whole.checked_mul(1000).and_then(|nanos| u64::try_from(nanos).ok());
        assert_eq!(number.nanos(Unit::Micros), nanos);
    }
}

type Cells = Vec<(u64, String, Option<u64>, Option<u64>)>;

fn cells(row: &Row<'_>, columns: &[wmk_input::Column]) -> Cells {
    let cell = |&at| (row.line(), row.text(at).into_owned(), row.timestamp(at, Unit::Micros), row.count(at));
    columns.iter().map(cell).collect()
}

fn in_turn(mut table: Table) -> Option<(Cells, u64)> {
    let (columns, mut all) = (Vec::from_iter(table.columns().map(|(_, column)| column)), Cells::new());
    while let Some(row) = table.next_row().ok()? {
        all.extend(cells(&row, &columns));
    }
    Some((all, table.finish().skipped()))
}

fn in_parallel(table: Table) -> Option<(Cells, u64)> {
    let (columns, mut all) = (Vec::from_iter(table.columns().map(|(_, column)| column)), Cells::new());
    let parse = |rows: &mut wmk_input::Rows| {
        std::iter::from_fn(|| rows.next_row().map(|row| cells(&row, &columns))).flatten().collect::<Cells>()
    };
    let losses = table.read_in_parallel(parse, |mut part| {
        all.append(&mut part);
        Ok(())
    });
    Some((all, losses.ok()?.skipped()))
}

wmk_fuzz::target!(wmk_fuzz::seed_with("input", seeds()), check);
