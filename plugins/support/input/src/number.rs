//! Decimal numbers, kept exact. An epoch time in microseconds with three decimals has 19 digits, and an
//! `f64` would round it by up to 125 ns.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::digits::{self, POINT};

/// The unit that a file gives a time in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Nanoseconds.
    Nanos = 0,
    /// Microseconds.
    Micros = 3,
    /// Milliseconds.
    Millis = 6,
    /// Seconds.
    Seconds = 9,
}

/// A finite decimal number of up to 19 significant digits.
///
/// In JSON it is read from a number or from a number in quotes; use [`Lenient`] where neither may stand.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    negative: bool,
    digits: u64,
    exponent: i32,
}

/// A cell's number in whole millionths. The greatest values stand for what isn't one, so they fail any test of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millionths(pub u64);

impl Millionths {
    /// More than `i64::MAX` of them.
    pub const HUGE: Self = Self(u64::MAX - 2);
    /// Any number below zero.
    pub const NEGATIVE: Self = Self(u64::MAX - 1);
    /// An empty cell, or text such as `N/A`.
    pub const NO_NUMBER: Self = Self(u64::MAX);
}

/// Which of `.` and `,` is the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Point,
    Comma,
}

/// What the separators in a number say about its decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// No separator.
    Plain,
    /// `0.5`, `1,234.5`, `1.234.567`
    Certain(Mark),
    /// `1.234`, `12,345`: this separator is a decimal mark or groups thousands.
    Either(Mark),
}

const POWERS: [u64; 20] = {
    let mut powers = [1; 20];
    let mut at = 1;
    while at < 20 {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

impl Number {
    /// Reads `12`, `-0.5`, `1.5e3`, `12,5`, `1,234.5`, `1.234,5`, `1 234` and `45%` (as 45).
    /// Where both readings are possible, a point is the decimal mark and a comma groups thousands.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_plain(text.as_bytes()).or_else(|| Self::parse_with(text, Mark::Point).map(|(number, _)| number))
    }

    /// As [`Self::parse_plain`] for the first `length` of eight bytes, but with no loop, whose exit the processor would
    /// mispredict at nearly every cell of a table.
    #[inline]
    pub(crate) fn parse_short(bytes: [u8; 8], length: usize) -> Option<Self> {
        if !(1..=8).contains(&length) {
            return None;
        }
        // Each byte becomes its digit, and the text moves to the top, behind leading zeros.
        let word = digits::of(bytes) << (64 - 8 * length);
        let others = digits::others(word);
        let point = others >> 7;
        let has_point = point != 0;
        if (point & point.wrapping_sub(1) != 0) | (word & (point * 0xFF) != point * POINT) | (has_point & (length == 1))
        {
            return None;
        }
        // The digits before the point move up over it.
        let before = point.saturating_sub(1);
        let word = (word & before) << 8 | word & !(before | (point * 0xFF));
        let decimals = (others.leading_zeros() / 8 % 8) as i32;
        Some(Self { negative: false, digits: digits::value(word), exponent: -decimals })
    }

    /// The usual spelling, quickly: up to 19 digits with at most one point among them.
    #[inline]
    pub(crate) fn parse_plain(text: &[u8]) -> Option<Self> {
        let (mut digits, mut point) = (0u64, None);
        let mut whole_words = 0;
        for word in text.as_chunks().0.iter().map(|&bytes| digits::of(bytes)).take_while(|&it| digits::others(it) == 0)
        {
            digits = digits.wrapping_mul(POWERS[8]).wrapping_add(digits::value(word));
            whole_words += 1;
        }
        for (at, &byte) in (whole_words * 8..).zip(&text[whole_words * 8..]) {
            let digit = byte.wrapping_sub(b'0');
            if digit < 10 {
                digits = digits.wrapping_mul(10).wrapping_add(u64::from(digit));
            } else if byte == b'.' && point.is_none() {
                point = Some(at);
            } else {
                return None;
            }
        }
        let exponent = point.map_or(0, |at| at as i32 + 1 - text.len() as i32);
        let count = text.len() - usize::from(point.is_some());
        (1..=19).contains(&count).then_some(Self { negative: false, digits, exponent })
    }

    /// Any spelling, with `usual` as the decimal mark where the text allows both.
    pub(crate) fn parse_with(text: &str, usual: Mark) -> Option<(Self, Spelling)> {
        if let Some(number) = Self::parse_plain(text.as_bytes()).filter(|_| usual == Mark::Point) {
            return Some((number, spelling(text)));
        }
        let text = text.trim();
        let text = text.strip_suffix('%').map_or(text, str::trim_end);
        let (negative, text) = match text.strip_prefix(['-', '\u{2212}']) {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        if text.len() > 400 || !text.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',') {
            return None;
        }
        let (text, power) = match text.split_once(['e', 'E']) {
            Some((mantissa, power)) => (mantissa, Some(i32::from(power.parse::<i16>().ok()?))),
            None => (text, None),
        };
        let spelling = match spelling(text) {
            Spelling::Either(mark) if power.is_some() => Spelling::Certain(mark),
            spelling => spelling,
        };
        let mark = if let Spelling::Certain(mark) = spelling { mark } else { usual };
        let (whole, fraction) = text.split_once(if mark == Mark::Point { '.' } else { ',' }).unwrap_or((text, ""));
        if !is_grouped(whole) || !is_digits(fraction) || whole.len() + fraction.len() == 0 {
            return None;
        }
        let mut number = Self { negative, digits: 0, exponent: power.unwrap_or(0) - fraction.len() as i32 };
        let mut full = false;
        for digit in whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit) {
            match number.digits.checked_mul(10).and_then(|tens| tens.checked_add(u64::from(digit - b'0'))) {
                Some(digits) if !full => number.digits = digits,
                _ => (full, number.exponent) = (true, number.exponent + 1),
            }
        }
        Some((number, spelling))
    }

    /// As a time in `unit`, rounded to the nearest nanosecond. `None` if negative or past `i64::MAX`.
    #[inline]
    pub fn nanos(self, unit: Unit) -> Option<u64> {
        self.scaled(unit as i32).filter(|&nanos| (nanos == 0 || !self.negative) && nanos <= i64::MAX as u64)
    }

    /// Rounded to the nearest.
    pub fn millionths(self) -> Millionths {
        // A million nanoseconds are a millisecond.
        self.nanos(Unit::Millis).map_or(if self.negative { Millionths::NEGATIVE } else { Millionths::HUGE }, Millionths)
    }

    /// As a whole number that is not negative; `12.0` is one.
    #[inline]
    pub fn to_u64(self) -> Option<u64> {
        self.whole().filter(|_| !self.is_negative())
    }

    /// As a whole number.
    #[inline]
    pub fn to_i64(self) -> Option<i64> {
        let magnitude = i128::from(self.whole()?);
        i64::try_from(if self.negative { -magnitude } else { magnitude }).ok()
    }

    /// As the nearest `f64`, which is never infinite.
    #[inline]
    pub fn to_f64(self) -> f64 {
        let magnitude = match POWERS.get(self.exponent.unsigned_abs() as usize) {
            // Both operands are exact, so the one division rounds correctly.
            Some(&power) if self.exponent <= 0 && self.digits < 1 << 53 => self.digits as f64 / power as f64,
            _ => format!("{}e{}", self.digits, self.exponent).parse().map_or(f64::MAX, |v: f64| v.min(f64::MAX)),
        };
        if self.is_negative() { -magnitude } else { magnitude }
    }

    /// How many digits before the decimal mark the text left out, if the number is large enough for a
    /// spreadsheet to have shortened it: 13 for `1.76E+15`.
    #[inline]
    pub(crate) fn missing_digits(self) -> u32 {
        let large = self.exponent > 0 && self.digits > 0 && self.digits.ilog10() as i32 + self.exponent >= 11;
        if large { self.exponent.unsigned_abs() } else { 0 }
    }

    /// The step that the number was rounded to, if it is whole and all zeros past the 15 digits that a
    /// spreadsheet keeps.
    pub(crate) fn step_after_15_digits(self) -> Option<u64> {
        let extra = self.digits.checked_ilog10()?.checked_sub(14).filter(|&extra| extra > 0 && self.exponent == 0)?;
        Some(POWERS[extra as usize]).filter(|&step| self.digits.is_multiple_of(step))
    }

    fn is_negative(self) -> bool {
        self.negative && self.digits != 0
    }

    #[inline]
    fn whole(self) -> Option<u64> {
        let divisor = POWERS.get(self.exponent.unsigned_abs() as usize);
        let exact = self.exponent >= 0 || divisor.map_or(self.digits == 0, |&power| self.digits.is_multiple_of(power));
        self.scaled(0).filter(|_| exact)
    }

    #[inline]
    fn scaled(self, power: i32) -> Option<u64> {
        let exponent = self.exponent + power;
        match POWERS.get(exponent.unsigned_abs() as usize) {
            Some(&factor) if exponent >= 0 => self.digits.checked_mul(factor),
            Some(&divisor) => Some(self.digits / divisor + u64::from(self.digits % divisor >= divisor / 2)),
            None => (exponent < 0 || self.digits == 0).then_some(0),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `whole` is digits, either unbroken or in groups of three.
fn is_grouped(whole: &str) -> bool {
    if is_digits(whole) {
        return true;
    }
    let mut groups = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']);
    groups.next().is_some_and(can_lead_groups) && groups.all(|group| group.len() == 3 && is_digits(group))
}

fn can_lead_groups(text: &str) -> bool {
    (1..=3).contains(&text.len()) && !text.starts_with('0') && is_digits(text)
}

fn spelling(text: &str) -> Spelling {
    let Some(last) = text.bytes().rposition(|byte| matches!(byte, b'.' | b',')) else { return Spelling::Plain };
    let (before, separator) = (&text[..last], text.as_bytes()[last]);
    let (mark, other) = if separator == b'.' { (Mark::Point, Mark::Comma) } else { (Mark::Comma, Mark::Point) };
    if before.bytes().any(|byte| byte == separator) {
        Spelling::Certain(other)
    } else if can_lead_groups(before) && is_grouped(text) {
        Spelling::Either(mark)
    } else {
        Spelling::Certain(mark)
    }
}

/// A JSON value that should be a number. Anything else, such as `null` or `"N/A"`, is `None` and no error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lenient(pub Option<Number>);

impl<'de> Deserialize<'de> for Lenient {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        Ok(Self(Number::parse(raw.get().trim_matches('"'))))
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Lenient::deserialize(deserializer)?.0.ok_or_else(|| serde::de::Error::custom("expected a number"))
    }
}
