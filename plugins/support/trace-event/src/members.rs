//! Splitting an event into its keys and values, without parsing the values.
//!
//! A JSON library isn't used because profilers write these files with `printf`. A bandwidth of `inf`, a bare
//! backslash or quote in a name, or an argument with no value is not JSON, and must not cost the event its time.

use std::ops::Range;

/// Where a key, without its quotes, and its value lie in the event's text.
pub struct Member {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

#[derive(Default)]
pub struct Members {
    pub fields: Vec<Member>,
    /// Those of the object under `args`.
    pub args: Vec<Member>,
}

impl Members {
    /// `None` unless `text` is an object.
    pub fn split(&mut self, text: &str) -> Option<()> {
        self.split_as::<false>(text).or_else(|| self.split_as::<true>(text))
    }

    fn split_as<const HAS_BARE_QUOTES: bool>(&mut self, text: &str) -> Option<()> {
        self.fields.clear();
        self.args.clear();
        Cursor::<HAS_BARE_QUOTES> { text: text.as_bytes(), at: 0 }.object(|cursor, key| {
            if cursor.text[key.clone()] == *b"args" && cursor.peek()? == b'{' {
                return cursor.object(|cursor, key| match cursor.peek()? {
                    b',' | b'}' => Some(()),
                    _ => cursor.value().map(|value| self.args.push(Member { key, value })),
                });
            }
            cursor.value().map(|value| self.fields.push(Member { key, value }))
        })
    }
}

struct Cursor<'a, const HAS_BARE_QUOTES: bool> {
    text: &'a [u8],
    at: usize,
}

impl<const HAS_BARE_QUOTES: bool> Cursor<'_, HAS_BARE_QUOTES> {
    /// Moves to the next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        while *self.text.get(self.at)? <= b' ' {
            self.at += 1;
        }
        Some(self.text[self.at])
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Calls `member` with each key, which must move past the value.
    #[inline(always)]
    fn object(&mut self, mut member: impl FnMut(&mut Self, Range<usize>) -> Option<()>) -> Option<()> {
        self.expect(b'{')?;
        while self.expect(b'}').is_none() {
            self.expect(b'"')?;
            let key = self.at..self.rest_of_string()? - 1;
            self.expect(b':')?;
            member(self, key)?;
            if self.peek()? != b'}' {
                self.expect(b',')?;
            }
        }
        Some(())
    }

    /// Moves past a string's closing quote, and returns that place.
    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<usize> {
        loop {
            self.at += memchr::memchr2(b'"', b'\\', self.text.get(self.at..)?)? + 1;
            if self.text[self.at - 1] == b'"' {
                return Some(self.at);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Range<usize>> {
        let (first, start) = (self.peek()?, self.at);
        self.at += 1;
        match first {
            b'"' if HAS_BARE_QUOTES => self.rest_of_text_with_bare_quotes()?,
            b'"' => _ = self.rest_of_string()?,
            b'[' | b'{' => self.rest_of_container()?,
            b',' | b'}' => return None,
            _ => {
                self.at += self.text[self.at..].iter().position(|&byte| byte <= b' ' || matches!(byte, b',' | b'}'))?
            }
        }
        Some(start..self.at)
    }

    /// Such a text ends at the quote that the next key, or the object's end, follows.
    fn rest_of_text_with_bare_quotes(&mut self) -> Option<()> {
        loop {
            let mut ahead = Self { text: self.text, at: self.rest_of_string()? };
            if ahead.peek()? == b'}' || ahead.next_key().is_some() {
                return Some(());
            }
        }
    }

    fn next_key(&mut self) -> Option<()> {
        self.expect(b',')?;
        self.expect(b'"')?;
        self.rest_of_string()?;
        self.expect(b':')
    }

    fn rest_of_container(&mut self) -> Option<()> {
        let mut depth = 1usize;
        while depth > 0 {
            self.at += 1;
            match self.text.get(self.at - 1)? {
                b'"' => _ = self.rest_of_string()?,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        Some(())
    }
}
