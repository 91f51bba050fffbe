//! Lays a document out for a terminal of 100 columns.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use wmk_plugin_api::Severity;

use super::document::{Block, Column, Document, Table};
use super::shorten::shorten_all;
use crate::prose::harmless;

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 11;
const BAR_WIDTH: usize = 8;
const GUTTER: usize = 2;
const LEAST_NAME_WIDTH: usize = 12;
const READABLE_NAME_WIDTH: usize = 40;
/// That of `SkipSimplifiedLayerNormalization`.
const LONG_TYPE_WIDTH: usize = 32;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const ACCENT: Style = AnsiColor::Cyan.on_default();
const CAUTION: Style = AnsiColor::Yellow.on_default().bold();

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let mut previous = None;
    for block in &document.0 {
        let is_apart = match (previous, block) {
            (None, _) | (Some(&Block::Heading(_)), _) | (Some(&Block::Table(_)), Block::Note(_)) => false,
            (_, Block::Title { .. } | Block::Heading(_) | Block::Table(_)) | (Some(&Block::Table(_)), _) => true,
            (Some(&Block::Finding { .. }), Block::Finding { .. } | Block::Note(_)) => false,
            (_, Block::Finding { .. }) | (Some(&Block::Finding { .. }), _) => true,
            (Some(&Block::Note(_)), Block::Fact { .. }) => true,
            _ => false,
        };
        if is_apart {
            writeln!(out)?;
        }
        write_block(block, out)?;
        previous = Some(block);
    }
    Ok(())
}

fn write_block(block: &Block, out: &mut dyn Write) -> io::Result<()> {
    match block {
        Block::Title { title, detail } => {
            let title = shorten_all(&[harmless(title).into_owned()], WIDTH - 8).remove(0);
            let room = (WIDTH - 8).saturating_sub(title.width() + GUTTER);
            let detail = shorten_all(&[harmless(detail).into_owned()], room.max(LEAST_NAME_WIDTH)).remove(0);
            let detail =
                if detail.is_empty() || room < LEAST_NAME_WIDTH { String::new() } else { format!("  {detail}") };
            let rule = "─".repeat(WIDTH.saturating_sub(title.width() + detail.width() + 4));
            writeln!(out, "{ACCENT}──{ACCENT:#} {BOLD}{title}{BOLD:#}{detail} {ACCENT}{rule}{ACCENT:#}")
        }
        Block::Heading(text) => paragraph(out, ("", BOLD), 0, text, BOLD),
        Block::Banner(text) => paragraph(out, ("!", CAUTION), 2, text, CAUTION),
        Block::Note(text) => paragraph(out, ("", DIM), 2, text, DIM),
        Block::Fact { label, phrases } => {
            let lines = fill(phrases.iter().map(|phrase| harmless(phrase).into_owned()), " · ", WIDTH - LABEL_WIDTH);
            hanging(out, (label, BOLD), LABEL_WIDTH, &lines, Style::new())
        }
        Block::Finding { severity, message, advice } => {
            let label = match severity {
                Severity::Error => ("  error", AnsiColor::Red.on_default().bold()),
                Severity::Warning => ("  warning", CAUTION),
                _ => ("  info", ACCENT),
            };
            paragraph(out, label, LABEL_WIDTH, message, Style::new())?;
            paragraph(out, ("         →", ACCENT), LABEL_WIDTH, advice, Style::new())
        }
        Block::Command(line) => writeln!(out, "  {}", harmless(line)),
        Block::Table(table) => write_table(table, out),
    }
}

/// Wraps `text` to the terminal, with `label` in the margin of its first line.
pub fn paragraph(out: &mut dyn Write, label: (&str, Style), indent: usize, text: &str, style: Style) -> io::Result<()> {
    hanging(out, label, indent, &wrap(&harmless(text), WIDTH - indent), style)
}

fn hanging(out: &mut dyn Write, label: (&str, Style), indent: usize, lines: &[String], style: Style) -> io::Result<()> {
    let (mut label, label_style) = label;
    for line in lines {
        writeln!(out, "{label_style}{label:<indent$}{label_style:#}{style}{line}{style:#}")?;
        label = "";
    }
    Ok(())
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    // A command in backticks stays on one line where it fits, so that it can be copied.
    let mut is_quoted = false;
    let pieces = text.split(|letter: char| {
        is_quoted ^= letter == '`';
        letter == ' ' && !is_quoted
    });
    let words = pieces.flat_map(|piece| if piece.width() > width { piece.split(' ').collect() } else { vec![piece] });
    fill(words.flat_map(|word| split_at_width(word, width)), " ", width)
}

/// Joins pieces into lines, and breaks a piece only if it is longer than a line.
fn fill(pieces: impl Iterator<Item = String>, separator: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        match lines.last_mut() {
            Some(line) if line.width() + separator.width() + piece.width() <= width => line.extend([separator, &piece]),
            _ if piece.width() > width && separator != " " => lines.extend(wrap(&piece, width)),
            _ => lines.push(piece),
        }
    }
    lines
}

fn split_at_width(word: &str, width: usize) -> Vec<String> {
    let (mut parts, mut used) = (Vec::<String>::new(), width);
    for character in word.chars() {
        used += character.width().unwrap_or(0);
        match parts.last_mut() {
            Some(part) if used <= width => part.push(character),
            _ => {
                parts.push(character.to_string());
                used = character.width().unwrap_or(0);
            }
        }
    }
    parts
}

pub fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let tree_column = table.columns.iter().position(|column| matches!(column, Column::Name(_)));
    let indents =
        |index| table.rows.iter().map(move |row| if Some(index) == tree_column { 2 * row.indent() } else { 0 });
    let mut columns: Vec<Vec<String>> = (0..table.columns.len())
        .map(|index| table.rows.iter().map(|row| harmless(&row.cells[index]).into_owned()).collect())
        .collect();
    let titles: Vec<String> = table.columns.iter().map(|column| harmless(column.title()).into_owned()).collect();
    let natural = |index: usize, cells: &[String]| {
        cells
            .iter()
            .zip(indents(index))
            .map(|(cell, indent)| cell.width() + indent)
            .fold(titles[index].width(), usize::max)
    };
    let mut widths: Vec<usize> = columns.iter().enumerate().map(|(index, cells)| natural(index, cells)).collect();
    // Bars only repeat the shares, so they go before names become hard to read.
    let mut with_bars = widths.clone();
    narrow(table, &mut with_bars, WIDTH - BAR_WIDTH - 1);
    let is_readable = tree_column.is_none_or(|index| with_bars[index] >= widths[index].min(READABLE_NAME_WIDTH));
    let has_bars = is_readable && table.rows.iter().any(|row| row.bar.is_some());
    narrow(table, &mut widths, WIDTH - if has_bars { BAR_WIDTH + 1 } else { 0 });

    for (index, cells) in columns.iter_mut().enumerate() {
        if indents(index).any(|indent| indent > 0) {
            for (cell, indent) in cells.iter_mut().zip(indents(index)) {
                let room = widths[index].saturating_sub(indent).max(LEAST_NAME_WIDTH);
                *cell = " ".repeat(indent) + &shorten_all(std::slice::from_ref(cell), room)[0];
            }
        } else {
            if Some(index) == tree_column {
                use_other_names(table, cells, widths[index]);
            }
            *cells = shorten_all(cells, widths[index]);
        }
        widths[index] = cells.iter().map(|cell| cell.width()).fold(titles[index].width(), usize::max);
    }

    let line = |cells: &mut dyn Iterator<Item = &String>| {
        let pad = |((cell, width), column): ((&String, &usize), &Column)| {
            let (gutter, padding) = (" ".repeat(GUTTER), " ".repeat(width.saturating_sub(cell.width())));
            if matches!(column, Column::Number(_)) { [&*gutter, &padding, cell] } else { [&*gutter, cell, &padding] }
                .concat()
        };
        cells.zip(&widths).zip(&table.columns).map(pad).collect::<String>()
    };
    if titles.iter().any(|title| !title.is_empty()) {
        writeln!(out, "{DIM}{}{DIM:#}", line(&mut titles.iter()).trim_end())?;
    }
    for (index, row) in table.rows.iter().enumerate() {
        let text = line(&mut columns.iter().map(|cells| &cells[index]));
        let style = if row.is_minor { DIM } else { Style::new() };
        match row.bar.map(bar).filter(|bar| has_bars && !bar.is_empty()) {
            Some(bar) => writeln!(out, "{style}{text}{style:#} {ACCENT}{bar}{ACCENT:#}")?,
            None => writeln!(out, "{style}{}{style:#}", text.trim_end())?,
        }
    }
    Ok(())
}

fn use_other_names(table: &Table, names: &mut [String], width: usize) {
    for (name, row) in names.iter_mut().zip(&table.rows).filter(|(name, _)| name.width() > width) {
        if let Some(other) = &row.other_name {
            *name = harmless(other).into_owned();
        }
    }
}

/// Takes room from the widest names until the line fits. Beside the first column of names, another keeps
/// room for a long type, and beyond that gets a third as much.
fn narrow(table: &Table, widths: &mut [usize], room: usize) {
    let names: Vec<usize> =
        (0..widths.len()).filter(|&index| matches!(table.columns[index], Column::Name(_))).collect();
    names.iter().for_each(|&index| widths[index] = widths[index].min(WIDTH));
    while widths.iter().map(|width| width + GUTTER).sum::<usize>() > room {
        let can_give = |index: &&usize| widths[**index] > LEAST_NAME_WIDTH.max(table.columns[**index].title().width());
        let claim = |index: &&usize| match widths[**index] {
            width if **index == names[0] || table.has_equal_names || width <= LONG_TYPE_WIDTH => width,
            width => 3 * width,
        };
        let Some(&widest) = names.iter().filter(can_give).max_by_key(claim) else { return };
        widths[widest] -= 1;
    }
}

fn bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * (BAR_WIDTH * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
