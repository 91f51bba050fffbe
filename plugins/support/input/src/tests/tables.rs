use super::{findings, source};
use crate::blocks::Blocks;
use crate::{Losses, Row, Table, Unit};

const REQUIRED: &[&[&str]] = &[&["Name"], &["Time(us)"]];

fn read(text: &str) -> (Vec<(String, u64)>, Losses) {
    let mut table = Table::new(source(text), REQUIRED).unwrap();
    let (name, time) = (table.column(&["Name"]), table.column(&["Time(us)"]));
    let mut rows = Vec::new();
    while let Some(row) = table.next_row().unwrap() {
        match row.timestamp(time, Unit::Micros) {
            Some(nanos) => rows.push((row.text(name).into_owned(), nanos)),
            None => row.skip_for(time),
        }
    }
    (rows, table.finish())
}

#[test]
fn a_table_saved_again_reads_like_the_clean_one() {
    for text in [
        "Name,Time(us)\n\"a,\"\"b\",1.234\nc,1500.5\n",
        "Report, of Monday\n\n[INFO] name\nTIME (µs),x,name\n1.234,,\"a,\"\"b\"\n\n,,\n  \n1500.5,,c",
        "sep=;\r\nName;Time(us);\r\n\"a,\"\"b\";1,234;\r\nc;1.500,5;\r\n",
        "Name\tTime(us)\na,\"b\t1,234\nc\t1500,5\n",
        "\"Name\",\"Time(us)\n\"\n\"a,\"\"b\",\"1,234\"\n\"c\",\"1500,5\"\n",
        "```csv\nName, Time(us)\n \"a,\"\"b\" , 1.234\t\nName, Time(us)\nc, \"1,500.5\"\n```",
    ] {
        let (rows, losses) = read(text);
        assert_eq!(rows, [("a,\"b".to_owned(), 1_234), ("c".to_owned(), 1_500_500)], "{text}");
        assert_eq!((findings(&losses), losses.records()), (vec![], 2), "{text}");
    }
}

#[test]
fn a_missing_column_is_named() {
    let error = Table::new(source("Name,Calls\na,1\n"), REQUIRED).err().unwrap();
    assert!(error.to_string().contains("sample: the header has no column `Time(us)`"), "{error}");
}

#[test]
fn an_ambiguous_comma_is_reported_by_column() {
    let (rows, losses) = read("Name;Time(us)\na;1,234\n");
    assert_eq!(rows[0].1, 1_234);
    let message = "column `Time(us)` may group thousands, but is read as decimals (`1,234` at line 2)";
    assert_eq!(findings(&losses), [format!("ambiguous_number: sample: {message}")]);
}

#[test]
fn timestamps_that_a_spreadsheet_shortened_are_refused_by_column() {
    for cell in ["1.76E+15", "1,76425E+15", "1.76424687707357E+015"] {
        let (rows, losses) = read(&format!("Name;Time(us)\n{}", format!("a;{cell}\n").repeat(8)));
        assert!(rows.is_empty(), "{cell}");
        assert_eq!(losses.cause().unwrap(), format!("column `Time(us)` has lost its last digits (`{cell}` at line 2)"));
    }
}

#[test]
fn timestamps_cut_to_15_digits_are_used_but_reported() {
    let (rows, losses) = read(&format!("Name;Time(us)\n{}", "a;1764246877073570\n".repeat(8)));
    assert_eq!(rows.len(), 8);
    assert!(findings(&losses)[0].starts_with("lost_precision: sample: column `Time(us)`"));
}

#[test]
fn bad_rows_are_counted_and_spoil_no_others() {
    let (rows, losses) = read("Name,Time(us)\n\"a,1\nb,NaN\n\"c\",1,5\nd,-1\ne\nf,2\n");
    assert_eq!(rows, [("\"a".to_owned(), 1_000), ("f".to_owned(), 2_000)]);
    let message = "skipped_rows: sample: skipped 4 of 6 records; the first at line 3: `Time(us)` cannot be `NaN`";
    assert_eq!(findings(&losses), [message]);
}

#[test]
fn a_cut_off_last_row_is_left_out() {
    for text in ["Time(us),Name\n1,a\n2", "Time(us),Name\n1,a\n2,\"b,"] {
        let (rows, losses) = read(text);
        assert_eq!((rows.len(), losses.is_cut(), losses.skipped()), (1, true, 0), "{text}");
    }
}

#[test]
fn a_headerless_table_can_keep_its_commas_and_quotes() {
    let table = Table::headerless(source("Time,Name\n1,\"a,b\n"), &["Time", "Name"]);
    let mut table = table.unwrap().unquoted().ragged();
    assert!(table.next_row().unwrap().unwrap().cells().eq(["1", "\"a", "b"]));
}

#[test]
fn neither_threads_nor_block_size_change_the_rows() {
    let describe = |row: Row<'_>| (row.line(), row.cells().map(String::from).collect::<Vec<_>>());
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let pieces = ["a", "12", ",", ",", "\"", "\"\"", "\n", "\r\n", "\r", " ", "é", ",\"x\ny\"\n"];
        let body: String = (0..200).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = format!("Name,Time(us),More\n{body}");
        let open = |size| Table::in_blocks(Blocks::new(source(text.as_str()), size), REQUIRED).unwrap();

        let (mut table, mut expected) = (open(1 << 16), Vec::new());
        while let Some(row) = table.next_row().unwrap() {
            expected.push(describe(row));
        }
        let mut rows = Vec::new();
        let losses = open(random.usize(20..60)).read_in_parallel(
            |stretch| std::iter::from_fn(|| stretch.next_row().map(describe)).collect::<Vec<_>>(),
            |parsed| {
                rows.extend(parsed);
                Ok(())
            },
        );
        assert_eq!((rows, losses.unwrap()), (expected, table.finish()), "{text:?}");
    }
}

#[test]
fn other_columns_settle_the_decimal_mark_unless_a_spreadsheet_kept_them_as_text() {
    let start = "1778463028574314.896";
    for (text, doubts) in [
        (format!("Name;Start;Time(us);Wait\na;{start}\t;2,780;0\nb;{start}\t;2,780;1797,22\n"), 0),
        ("Name;Start;Time(us);Wait\na;1.5;2,780;0\nb;2.5;2,780;0,5\n".to_owned(), 0),
        (format!("Name;Start;Time(us)\na;{start};2,780\n"), 1),
    ] {
        let (rows, losses) = read(&text);
        assert_eq!((rows[0].1, findings(&losses).len()), (2_780, doubts), "{text}");
    }
    let (_, losses) = read("Name,Start,Time(us),Wait\na,1.5,\"2,780\",\"1797,22\"\n");
    assert!(findings(&losses)[0].starts_with("ambiguous_number"));
}

#[test]
fn a_group_gives_a_piece_for_each_run_of_neighbours() {
    let mut table = Table::new(source("Name,b,Time(us),d,e\n\"x,y\", 1,2,3,\"\"\nshort,1\n"), REQUIRED).unwrap();
    let group = ["e", "Name", "absent", "b", "d"].map(|name| table.column(&[name])).into_iter().collect();
    for expected in [["\"x,y\", 1", "3,\"\""], ["short,1", ""]] {
        assert!(table.next_row().unwrap().unwrap().pieces(&group).eq(expected));
    }
}

#[test]
fn millionths_are_those_of_each_cell_read_by_itself() {
    let mut random = fastrand::Rng::with_seed(1);
    let odd = [
        "",
        "N/A",
        "-0.5",
        "1.",
        ".5",
        ".",
        "1..2",
        "0.1234567",
        "12.5",
        "1e3",
        "1e99",
        " 0.5",
        "0.5\t",
        "\"0.25\"",
        "1/2",
    ];
    let mut cell = |_| match random.u8(..4) {
        0 => odd[random.usize(..odd.len())].to_owned(),
        _ => format!("{:.*}", random.usize(..8), random.f64() * 10_f64.powi(random.i32(0..9))),
    };
    let mut text = Vec::from_iter((0..37).map(|column| format!("c{column}"))).join(",");
    (0..300).for_each(|_| text += &format!("\n{}", Vec::from_iter((0..37).map(&mut cell)).join(",")));
    let mut table = Table::new(crate::Source::from_bytes("ratios.csv", text).unwrap(), &[&["c0"]]).unwrap();
    let columns = Vec::from_iter(table.columns().map(|(_, column)| column).chain([table.column(&["absent"])]));
    let mut compared = 0;
    while let Some(row) = table.next_row().unwrap() {
        let mut found = vec![crate::Millionths(0); columns.len()];
        row.millionths(&columns, &mut found);
        let numbers = Vec::from_iter(columns.iter().map(|&column| crate::Number::parse(row.raw(column))));
        let expected = numbers.iter().map(|it| it.map_or(crate::Millionths::NO_NUMBER, crate::Number::millionths));
        assert_eq!(found, Vec::from_iter(expected), "{}", row.whole());
        compared += numbers.iter().flatten().count();
    }
    assert!(compared > 9000, "{compared}");
}
