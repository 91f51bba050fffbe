//! What people read, before it is laid out as terminal text or as Markdown. Any text in it may come from a user's file.

use wmk_plugin_api::Severity;

#[derive(Debug, Default)]
pub struct Document(pub Vec<Block>);

#[derive(Debug)]
pub enum Block {
    /// Opens a part, such as one profile.
    Title {
        title: String,
        detail: String,
    },
    /// Opens a section within a part.
    Heading(String),
    /// A warning that holds for every figure after it.
    Banner(String),
    /// A label, and phrases that are kept whole on a line where they fit.
    Fact {
        label: &'static str,
        phrases: Vec<String>,
    },
    /// A remark of little weight.
    Note(String),
    /// A command line, which is never broken, so that it can be copied.
    Command(String),
    Table(Table),
    Finding {
        severity: Severity,
        message: String,
        advice: String,
    },
}

impl Document {
    pub fn title(&mut self, title: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Block::Title { title: title.into(), detail: detail.into() });
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.0.push(Block::Heading(text.into()));
    }

    pub fn banner(&mut self, text: impl Into<String>) {
        self.0.push(Block::Banner(text.into()));
    }

    /// Adds nothing if there are no phrases.
    pub fn fact(&mut self, label: &'static str, phrases: impl IntoIterator<Item = String>) {
        let phrases: Vec<String> = phrases.into_iter().collect();
        if !phrases.is_empty() {
            self.0.push(Block::Fact { label, phrases });
        }
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.0.push(Block::Note(text.into()));
    }

    pub fn command(&mut self, line: impl Into<String>) {
        self.0.push(Block::Command(line.into()));
    }

    /// Leaves out the columns that no row fills, and a table with no rows.
    pub fn table(&mut self, mut table: Table) {
        let is_filled = |index: usize| table.rows.iter().any(|row| !row.cells[index].is_empty());
        let filled: Vec<bool> = (0..table.columns.len()).map(is_filled).collect();
        fn keep<T>(items: &mut Vec<T>, filled: &[bool]) {
            let mut filled = filled.iter();
            items.retain(|_| filled.next() == Some(&true));
        }
        keep(&mut table.columns, &filled);
        table.rows.iter_mut().for_each(|row| keep(&mut row.cells, &filled));
        if !table.rows.is_empty() {
            self.0.push(Block::Table(table));
        }
    }

    pub fn finding(&mut self, severity: Severity, message: impl Into<String>, advice: impl Into<String>) {
        self.0.push(Block::Finding { severity, message: message.into(), advice: advice.into() });
    }
}

#[derive(Debug)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// Whether every column of names matters as much as the first.
    pub has_equal_names: bool,
}

#[derive(Clone, Debug)]
pub enum Column {
    /// Shortened if the line is too long.
    Name(String),
    /// Never shortened.
    Text(String),
    /// Aligned to the right.
    Number(String),
}

impl Column {
    pub fn name(title: &str) -> Self {
        Self::Name(title.to_owned())
    }

    pub fn text(title: &str) -> Self {
        Self::Text(title.to_owned())
    }

    pub fn number(title: &str) -> Self {
        Self::Number(title.to_owned())
    }

    pub fn title(&self) -> &str {
        let (Self::Name(title) | Self::Text(title) | Self::Number(title)) = self;
        title
    }
}

#[derive(Debug, Default)]
pub struct Row {
    pub cells: Vec<String>,
    /// Stands for the first name, where that is too long to show whole.
    pub other_name: Option<String>,
    /// A bar after the cells, from 0 to 1.
    pub bar: Option<f64>,
    /// The level of the first name, in a tree.
    pub depth: usize,
    /// A remainder, or the like.
    pub is_minor: bool,
}

impl Row {
    /// Deep levels of a tree are indented alike, or a long chain would take quadratic space.
    pub fn indent(&self) -> usize {
        self.depth.min(16)
    }
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new(), has_equal_names: false }
    }

    /// Adds a row; cells that are not given stay empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> &mut Row {
        let cells = cells.into_iter().chain(std::iter::repeat(String::new())).take(self.columns.len()).collect();
        self.rows.push_mut(Row { cells, ..Row::default() })
    }
}
