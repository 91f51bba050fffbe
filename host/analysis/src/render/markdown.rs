//! Lays a document out as Markdown, for pull requests and CI summaries.

use std::io::{self, Write};

use wmk_plugin_api::Severity;

use super::document::{Block, Column, Document, Table};
use super::shorten::shorten_all;
use crate::prose::harmless;

const NAME_WIDTH: usize = 100;

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let is_item = |block: &Block| matches!(block, Block::Fact { .. } | Block::Finding { .. });
    let mut previous = None;
    for block in &document.0 {
        if previous.is_some_and(|previous| !(is_item(previous) && is_item(block))) {
            writeln!(out)?;
        }
        match block {
            Block::Title { title, detail } if detail.is_empty() => writeln!(out, "## {}", escape(title))?,
            Block::Title { title, detail } => writeln!(out, "## {} ({})", escape(title), escape(detail))?,
            Block::Heading(text) => writeln!(out, "### {}", escape(text))?,
            Block::Banner(text) => writeln!(out, "> **{}**", escape(text))?,
            Block::Note(text) => writeln!(out, "*{}*", escape(text))?,
            Block::Fact { label, phrases } => writeln!(out, "- **{label}:** {}", escape(&phrases.join(" · ")))?,
            Block::Finding { severity, message, advice } => {
                let label = match severity {
                    Severity::Error => "Error",
                    Severity::Warning => "Warning",
                    _ => "Info",
                };
                writeln!(out, "- **{label}:** {}", escape(format!("{message} {advice}").trim_end()))?;
            }
            // An indented code block can't be ended by anything in its text.
            Block::Command(line) => writeln!(out, "    {}", harmless(line))?,
            Block::Table(table) => write_table(table, out)?,
        }
        previous = Some(block);
    }
    Ok(())
}

fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut line =
        |cells: &mut dyn Iterator<Item = String>| writeln!(out, "| {} |", cells.collect::<Vec<_>>().join(" | "));
    line(&mut table.columns.iter().map(|column| escape(column.title())))?;
    line(
        &mut table.columns.iter().map(|column| if matches!(column, Column::Number(_)) { "--:" } else { "---" }.into()),
    )?;
    let cells_of =
        |index: usize| table.rows.iter().map(|row| harmless(&row.cells[index]).into_owned()).collect::<Vec<_>>();
    let columns: Vec<_> = (0..table.columns.len()).map(|index| shorten_all(&cells_of(index), NAME_WIDTH)).collect();
    let tree_column = table.columns.iter().position(|column| matches!(column, Column::Name(_)));
    for (index, row) in table.rows.iter().enumerate() {
        let indent = |column| "&emsp;".repeat(if Some(column) == tree_column { row.indent() } else { 0 });
        line(&mut columns.iter().enumerate().map(|(column, cells)| indent(column) + &escape(&cells[index])))?;
    }
    Ok(())
}

/// Keeps text from becoming markup, HTML, a link or a mention.
fn escape(text: &str) -> String {
    let characters: Vec<char> = harmless(text).chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|index| characters.get(index)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            // An underscore inside a word is never emphasis, and names are full of them.
            '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            // GitHub finds links and mentions after unescaping, so only a zero-width space stops them.
            '@' | '#' if is_word(Some(index + 1)) => escaped.extend([&character.to_string(), "&#8203;"]),
            ':' if characters[index..].starts_with(&[':', '/', '/']) => escaped.push_str(":&#8203;"),
            '.' if characters[..index].ends_with(&['w'; 3]) => escaped.push_str("&#8203;."),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_name_stays_text() {
        assert_eq!(escape("a|b <img> [x](y) *z* `c`\n"), r"a\|b &lt;img&gt; \[x\](y) \*z\* \`c\`\\n");
        assert_eq!(escape("_conv_1 @team"), r"\_conv_1 @&#8203;team");
    }
}
