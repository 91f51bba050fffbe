//! Takes in what a plugin sends during an import, and folds its spans into trains as they come.

use std::cell::RefCell;

use wmk_analysis::reduce::Trains;
use wmk_plugin_api::{Capture, Collector, Record, Result, Span, Transport};

/// A [`Collector`] that is spared the cars of trains.
struct Intake<'a, F> {
    collector: Collector<F>,
    /// Those of the profile that is still to come.
    trains: &'a RefCell<Trains>,
    /// The other spans of the latest batch.
    kept: Vec<Span>,
}

/// Calls `each` with every profile that `call` sends. Returns as [`Collector::finish`] does.
pub fn collect(
    call: impl FnOnce(&mut dyn Transport),
    mut each: impl FnMut(Capture, Trains),
) -> Result<Result<serde_json::Value>, String> {
    let trains = &RefCell::new(Trains::default());
    let collector = Collector::new(|capture: Capture| {
        // One message may discard the spans, and end a profile without them.
        let own = Some(trains.take()).filter(|_| !capture.events.spans.is_empty());
        each(capture, own.unwrap_or_default());
    });
    let mut intake = Intake { collector, trains, kept: Vec::new() };
    call(&mut intake);
    intake.collector.finish()
}

impl<F: FnMut(Capture)> Intake<'_, F> {
    /// Trains go with their leaders, as when the plugin discards what it has sent.
    fn drop_orphans(&self) {
        if !self.collector.holds_spans() {
            self.trains.take();
        }
    }
}

impl<F: FnMut(Capture)> Transport for Intake<'_, F> {
    fn message(&mut self, json: &[u8]) {
        self.collector.message(json);
        self.drop_orphans();
    }

    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]) {
        let is_of_spans = kind == Span::KIND && record_size as usize == size_of::<Span>();
        match bytemuck::try_cast_slice(bytes) {
            Ok(spans) if is_of_spans => {
                self.kept.clear();
                self.trains.borrow_mut().fold(spans, &mut self.kept);
                self.collector.set_aside(spans.len() - self.kept.len());
                self.collector.batch(kind, record_size, bytemuck::cast_slice(&self.kept));
            }
            _ => self.collector.batch(kind, record_size, bytes),
        }
        self.drop_orphans();
    }
}
