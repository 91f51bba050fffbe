//! Writes one process's events. A trace may have millions, so names are quoted once and numbers formatted by hand.

use std::io::{self, Write};

use wmk_plugin_api::{Profile, Subject};

const FLUSH_BYTES: usize = 1 << 16;

/// What the viewer calls a thread.
#[derive(Clone, Copy, Default)]
pub struct Thread(u32);

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    /// From 1, like the threads: Perfetto takes 0 for the idle task.
    pid: u64,
    threads: u32,
    flows: u64,
    /// Put before each name, where the times are not measurements.
    caveat: &'static str,
    operators: Vec<Heading>,
    scopes: Vec<Heading>,
}

/// What all slices of one subject share, as JSON.
struct Heading {
    name_and_category: String,
    /// Members of `args`, each followed by a comma.
    arguments: String,
}

impl Heading {
    fn new(name: &str, category: impl serde::Serialize, op_type: &str) -> Self {
        let arguments = if op_type.is_empty() { String::new() } else { format!(r#""op_type":{},"#, json(op_type)) };
        Self { name_and_category: format!(r#""name":{},"cat":{}"#, json(name), json(category)), arguments }
    }
}

pub fn json(value: impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

impl<'a> Writer<'a> {
    pub fn begin(out: &'a mut dyn Write, profile: &Profile, process: u32, label: &str) -> io::Result<Self> {
        let operators = profile.operators.iter().map(|it| Heading::new(&it.name, it.class, &it.op_type)).collect();
        let scopes = profile.scopes.iter().map(|scope| Heading::new(&scope.name, scope.kind, "")).collect();
        let caveat = match &profile.device {
            device if device.emulated => "[emulated] ",
            device if device.simulated => "[simulated] ",
            _ => "",
        };
        let pid = u64::from(process) + 1;
        let mut writer = Self { out, buffer: Vec::new(), pid, threads: 0, flows: 0, caveat, operators, scopes };
        writer.name("process", label, Thread(0), pid)?;
        Ok(writer)
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.write_all(&self.buffer)
    }

    pub fn add_thread(&mut self, name: &str) -> io::Result<Thread> {
        self.threads += 1;
        let thread = Thread(self.threads);
        self.name("thread", name, thread, thread.0.into())?;
        Ok(thread)
    }

    /// A track's name as it is shown.
    pub fn title(&self, name: &str) -> String {
        format!("{}{name}", self.caveat)
    }

    /// A call of an operator or scope. `arguments` are members of a JSON object, each followed by a comma.
    pub fn slice(&mut self, subject: Subject, thread: Thread, at: (u64, u64), arguments: &[u8]) -> io::Result<()> {
        self.open("X", thread)?;
        self.interval(at);
        let heading = match subject.as_operator() {
            Some(index) => self.operators.get(index),
            None => subject.as_scope().and_then(|index| self.scopes.get(index)),
        };
        let heading = heading.ok_or_else(|| io::Error::other("an event refers to no operator or scope"))?;
        let pieces = [heading.name_and_category.as_bytes(), br#","args":{"#, heading.arguments.as_bytes(), arguments];
        pieces.iter().for_each(|piece| self.buffer.extend_from_slice(piece));
        self.buffer.pop_if(|last| *last == b',');
        self.buffer.extend_from_slice(b"}}");
        Ok(())
    }

    /// A stretch that is no operator or scope.
    pub fn named_slice(&mut self, name: &str, category: &str, thread: Thread, at: (u64, u64)) -> io::Result<()> {
        self.open("X", thread)?;
        self.interval(at);
        write!(self.buffer, r#""name":{},"cat":{}}}"#, json(name), json(category))
    }

    /// An arrow between the slices that hold these two moments.
    pub fn flow(&mut self, from: (Thread, u64), to: (Thread, u64)) -> io::Result<()> {
        self.flows += 1;
        for (phase, binding, (thread, time)) in [("s", "", from), ("f", r#","bp":"e""#, to)] {
            self.open(phase, thread)?;
            self.time("ts", time);
            self.buffer.extend_from_slice(br#""name":"launch","cat":"launch","id":"#);
            push_number(&mut self.buffer, self.pid << 32 | self.flows);
            self.buffer.extend_from_slice(binding.as_bytes());
            self.buffer.push(b'}');
        }
        Ok(())
    }

    /// `name` and `unit` are JSON strings.
    pub fn counter(&mut self, name: &str, unit: &str, time: u64, value: f64) -> io::Result<()> {
        self.open("C", Thread(0))?;
        self.time("ts", time);
        write!(self.buffer, r#""name":{name},"args":{{{unit}:{}}}}}"#, json(value))
    }

    fn name(&mut self, kind: &str, name: &str, thread: Thread, order: u64) -> io::Result<()> {
        let title = json(self.title(name));
        self.open("M", thread)?;
        write!(self.buffer, r#""name":"{kind}_name","args":{{"name":{title}}}}}"#)?;
        self.open("M", thread)?;
        write!(self.buffer, r#""name":"{kind}_sort_index","args":{{"sort_index":{order}}}}}"#)
    }

    fn open(&mut self, phase: &str, thread: Thread) -> io::Result<()> {
        if self.buffer.len() >= FLUSH_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        self.buffer.extend_from_slice(b",\n{\"ph\":\"");
        self.buffer.extend_from_slice(phase.as_bytes());
        self.buffer.extend_from_slice(br#"","pid":"#);
        push_number(&mut self.buffer, self.pid);
        self.buffer.extend_from_slice(br#","tid":"#);
        push_number(&mut self.buffer, thread.0.into());
        self.buffer.push(b',');
        Ok(())
    }

    fn interval(&mut self, (start, duration): (u64, u64)) {
        self.time("ts", start);
        self.time("dur", duration);
    }

    /// The format counts in microseconds.
    fn time(&mut self, key: &str, ns: u64) {
        self.buffer.push(b'"');
        self.buffer.extend_from_slice(key.as_bytes());
        self.buffer.extend_from_slice(b"\":");
        push_number(&mut self.buffer, ns / 1000);
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        if !ns.is_multiple_of(1000) {
            self.buffer.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        }
        self.buffer.push(b',');
    }
}

/// Appends `"key":value,` for a key that needs no escapes.
pub fn push_argument(arguments: &mut Vec<u8>, key: &str, value: u64) {
    arguments.push(b'"');
    arguments.extend_from_slice(key.as_bytes());
    arguments.extend_from_slice(b"\":");
    push_number(arguments, value);
    arguments.push(b',');
}

fn push_number(buffer: &mut Vec<u8>, mut number: u64) {
    let first = buffer.len();
    loop {
        buffer.push(b'0' + (number % 10) as u8);
        number /= 10;
        if number == 0 {
            return buffer[first..].reverse();
        }
    }
}
