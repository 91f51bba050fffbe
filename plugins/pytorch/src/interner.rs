//! Numbering the texts that a trace repeats, so that an event needs only four bytes for each.

use rustc_hash::FxHashMap;

/// Values by number, each found again by the texts that it was made from.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<Box<str>, u32>,
    key: String,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default(), key: String::new() }
    }
}

impl<T> Interner<T> {
    /// The number for these texts. `make` is called the first time that they are seen.
    #[inline]
    pub fn number(&mut self, texts: &[&str], make: impl FnOnce() -> T) -> u32 {
        self.key.clear();
        for text in texts {
            self.key.push_str(text);
            self.key.push('\0');
        }
        if let Some(&known) = self.numbers.get(self.key.as_str()) {
            return known;
        }
        let number = self.values.len() as u32;
        self.numbers.insert(self.key.as_str().into(), number);
        self.values.push(make());
        number
    }
}

impl<T> std::ops::Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}
