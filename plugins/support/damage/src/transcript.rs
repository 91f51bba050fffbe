//! What a plugin sends to the host, as text that [`mutate`](crate::mutate) can work on.
//!
//! ```text
//! 2 24 900 -1 0 0                             a batch: its kind and record size, then its fields
//! {"profile":{"operators":[{"name":"a"}]}}    a message
//! ```

use std::fmt::Write;

use wmk_plugin_api::{Attribute, Capture, Flow, Record, Sink, Transport};

/// The width of each field of a batch. In every kind of record, those of 8 bytes come first.
fn widths(kind: u32, record_size: u32) -> impl Iterator<Item = usize> {
    let wide = match kind {
        Flow::KIND => 0,
        Attribute::KIND => 1,
        _ => 2,
    };
    let narrow = (record_size as usize / 4).saturating_sub(2 * wide);
    std::iter::repeat_n(8, wide).chain(std::iter::repeat_n(4, narrow)).cycle()
}

struct Writer(String);

impl Transport for Writer {
    fn message(&mut self, json: &[u8]) {
        writeln!(self.0, "{}", String::from_utf8_lossy(json)).unwrap();
    }

    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]) {
        for mut record in bytes.chunks(record_size as usize) {
            write!(self.0, "{kind} {record_size}").unwrap();
            for field in widths(kind, record_size).map_while(|width| record.split_off(..width)) {
                let value = field.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte));
                write!(self.0, " {value}").unwrap();
            }
            self.0.push('\n');
        }
    }
}

/// The transcript of an import that gives `captures`.
pub fn write(captures: Vec<Capture>) -> Vec<u8> {
    let mut writer = Writer(String::new());
    let mut sink = Sink::new(&mut writer);
    for Capture { mut profile, events, .. } in captures {
        events.spans.into_iter().for_each(|span| _ = sink.span(span));
        events.samples.into_iter().for_each(|sample| sink.sample(sample));
        events.flows.into_iter().for_each(|flow| sink.flow(flow));
        events.attributes.into_iter().take(8).for_each(|attribute| sink.attribute(attribute));
        events.counters.into_iter().for_each(|sample| sink.counter(sample));
        profile.sources.clear();
        sink.profile(profile);
    }
    (writer.0 + "{\"reply\":{}}\n").into_bytes()
}

/// Sends each line of a transcript.
pub fn play(transcript: &[u8], host: &mut dyn Transport) {
    for line in transcript.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        if !line[0].is_ascii_digit() {
            host.message(line);
            continue;
        }
        let line = String::from_utf8_lossy(line);
        let mut numbers = line.split(' ').map(|word| word.parse::<i128>().unwrap_or(-1));
        let [kind, size] = [(); 2].map(|()| numbers.next().unwrap_or(0) as u32);
        let fields =
            numbers.zip(widths(kind, size)).flat_map(|(value, width)| value.to_le_bytes().into_iter().take(width));
        host.batch(kind, size, &fields.collect::<Vec<u8>>());
    }
}
