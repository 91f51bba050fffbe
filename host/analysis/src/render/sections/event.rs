//! `--event`: one event whole.

use serde_json::Value;

use crate::render::Event;
use crate::render::document::{Column, Document, Table};
use crate::report::Measure;
use crate::units;

pub fn events(events: &[Event]) -> Document {
    let mut document = Document::default();
    for Event { profile, emulated, detail: event } in events {
        let cost = |value: u64| units::cost(value as f64, Measure::of(event.timebase));
        document.title(format!("Event {}", event.id), *profile);
        if *emulated {
            document.banner("Emulated: its times say nothing about the hardware.");
        }
        document.fact("Name", [event.name.clone()]);
        document.fact("Kind", [event.kind.clone()]);
        document.fact("Track", [event.track.clone()]);
        document.fact(
            "Start",
            [format!("{} into the capture", cost(event.start)), format!("timestamp {}", event.timestamp)],
        );
        let exact = format!("exactly {}", units::exact(event.duration));
        document.fact("Duration", [cost(event.duration), exact, format!("{} its own", cost(event.self_duration))]);
        document.fact("Run", event.run.map(|run| run.to_string()));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        document.fact("Arguments", event.arguments.iter().map(|(key, value)| format!("{key}: {}", text(value))));

        let names = [Column::text("Linked"), Column::number("Event"), Column::name("Name"), Column::name("Track")];
        let mut table = Table::new(names.into_iter().chain(["Start", "Duration"].map(Column::number)));
        for it in &event.linked {
            table.row([
                it.relation.replace('_', " "),
                it.id.to_string(),
                it.name.clone(),
                it.track.clone(),
                cost(it.start),
                cost(it.duration),
            ]);
        }
        document.table(table);
    }
    document
}
