//! A sweep, in each format.

use std::io::{self, Write};

use serde_json::json;

use super::document::{Column, Document, Table};
use super::{Format, csv, jsonl, markdown, text};
use crate::prose::{sentences, word};
use crate::report::{Setting, Sweep, write_json};
use crate::{codes, units};

pub fn write(sweep: &Sweep, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => text::write(&document(sweep), out),
        Format::Markdown => markdown::write(&document(sweep), out),
        Format::Json => write_json(sweep, out),
        Format::Csv => csv::write_records(in_order(sweep).map(|(index, _)| record(sweep, index)), out),
        Format::Jsonl => in_order(sweep).try_for_each(|(index, setting)| {
            let model_name = sweep.model.as_ref().map(|model| &model.name);
            let run = json!({
                "run_id": sweep.run_id, "created": sweep.created, "tags": sweep.tags, "model_name": model_name,
                "provider": setting.provider,
                "energy_channel": sweep.energy_channel, "frontier": sweep.frontier.contains(&index),
            });
            let mut row = json!(setting);
            row.as_object_mut().map(|fields| fields.remove("provider"));
            jsonl::write_row("setting", &run, &row, out)
        }),
    }
}

/// Each setting with its index, as `--rank-by` orders them.
fn in_order(sweep: &Sweep) -> impl Iterator<Item = (usize, &Setting)> {
    let place = |index: usize| sweep.ranking.get(index).copied().unwrap_or(index);
    (0..sweep.settings.len()).map(place).map(|index| (index, &sweep.settings[index]))
}

fn record(sweep: &Sweep, index: usize) -> csv::Record {
    let it = &sweep.settings[index];
    let latency = it.latency_ns.as_ref();
    let figures = [
        ("latency_ns_p50", json!(latency.map(|it| it.p50))),
        ("latency_ns_low", json!(latency.and_then(|it| it.low))),
        ("latency_ns_high", json!(latency.and_then(|it| it.high))),
        ("samples_per_s", json!(it.samples_per_s)),
        ("peak_memory_bytes", json!(it.peak_memory_bytes)),
        ("compile_ns", json!(it.compile_ns)),
        ("fallbacks", json!(it.fallbacks)),
        ("sqnr_db", json!(it.sqnr_db)),
        ("best", json!(sweep.best.contains(&index))),
        ("best_throughput", json!(sweep.best_throughput.contains(&index))),
        ("emulated", json!(it.device.emulated)),
        ("simulated", json!(it.device.simulated)),
        ("busy_machine", json!(codes::BUSY_MACHINE.is_in(&sweep.findings))),
        ("failure", json!(it.failure)),
        ("command", json!(it.command)),
        ("broken", json!(it.broken)),
        ("agreement", json!(it.agreement)),
        ("sustained_ns", json!(it.sustained.as_ref().and_then(|it| it.sustained_ns))),
        ("joules_per_sample", json!(it.joules_per_sample)),
        ("energy_channel", json!(sweep.energy_channel)),
        ("stand_in_sensors", json!(it.sustained.as_ref().map(|it| it.stand_in))),
        ("best_energy", json!(sweep.best_energy.contains(&index))),
        ("frontier", json!(sweep.frontier.contains(&index))),
        ("time_to_first_token_ns", json!(it.time_to_first_token_ns)),
        ("tokens_per_s", json!(it.tokens_per_s)),
    ];
    let values = sweep.varied.iter().map(|key| (key.clone(), json!(it.values.get(key))));
    values.chain(figures.map(|(name, value)| (name.to_owned(), value))).collect()
}

pub fn label(sweep: &Sweep, setting: &Setting) -> String {
    let values = sweep.varied.iter().filter_map(|key| Some(format!("{key}={}", setting.values.get(key)?)));
    values.collect::<Vec<_>>().join(" ")
}

pub fn document(sweep: &Sweep) -> Document {
    let mut document = Document::default();
    let is_banner = |code: &str| codes::is_any(&[codes::BUSY_MACHINE, codes::EMULATED, codes::SIMULATED], code);
    let (banners, findings): (Vec<_>, Vec<_>) = sweep.findings.iter().partition(|finding| is_banner(&finding.code));
    banners.iter().for_each(|finding| document.banner(format!("{}. {}", finding.code, finding.message)));
    if sweep.interrupted {
        document.banner("Interrupted: these are the rounds that had been measured.");
    }
    if sweep.settings.iter().flat_map(|setting| &setting.sustained).any(|it| it.stand_in) {
        document.banner(super::sections::STAND_IN);
    }
    document.fact("Model", sweep.model.iter().map(|model| model.name.clone()));
    document.fact("Machine", sweep.machine.as_ref().and_then(|machine| machine.host.clone()));
    let rounds = sweep.settings.iter().map(|setting| setting.rounds_ns.len()).max().filter(|&rounds| rounds > 1);
    document.fact("Rounds", rounds.map(|rounds| format!("{rounds}, interleaved")));
    let mut channels = sweep.settings.iter().flat_map(|setting| &setting.energy);
    let channel = channels.find(|it| Some(&it.channel) == sweep.energy_channel.as_ref());
    document.fact("Energy", channel.map(|it| format!("of a sample, by {}, which covers {}", it.channel, it.covers)));
    document.table(table(sweep));
    generation(&mut document, sweep);
    let winners = [
        ("Lowest latency", &sweep.best),
        ("Highest throughput", &sweep.best_throughput),
        ("Least energy", &sweep.best_energy),
    ];
    for (what, best) in winners {
        let mut labels = best.iter().map(|&index| label(sweep, &sweep.settings[index]));
        let Some(first) = labels.next() else { continue };
        let tied: Vec<_> = labels.collect();
        document.heading(match &tied[..] {
            [] => format!("{what}: {first}"),
            _ => format!("{what}: a tie. {first} can't be told from {}", crate::prose::list(&tied)),
        });
        document.command(&sweep.settings[best[0]].command);
    }
    if !sweep.frontier.is_empty() {
        document.heading("Unbeaten on time, energy and accuracy together");
        sweep.frontier.iter().for_each(|&index| document.note(label(sweep, &sweep.settings[index])));
    }
    for setting in &sweep.settings {
        if let Some(failure) = &setting.failure {
            document.finding(
                wmk_plugin_api::Severity::Error,
                format!("{}: {}", label(sweep, setting), sentences(failure)),
                "",
            );
        }
        if let Some(broken) = &setting.broken {
            let message = format!("{} can't be the best, since {broken}.", label(sweep, setting));
            document.finding(
                wmk_plugin_api::Severity::Warning,
                message,
                "`wmk perf --accuracy` with that setting finds out why.",
            );
        }
    }
    findings.iter().for_each(|finding| document.finding(finding.severity, &finding.message, &finding.advice));
    super::sections::gates(&mut document, &sweep.gates);
    document
}

fn table(sweep: &Sweep) -> Table {
    let numbers =
        ["Latency", "95% interval", "Samples/s", "Sustained", "Energy", "Memory", "Compile", "On CPU", "SQNR", "Same"]
            .map(Column::number);
    let mut table =
        Table::new(sweep.varied.iter().map(|key| Column::name(key)).chain(numbers).chain([Column::text("")]));
    for (index, it) in in_order(sweep) {
        let latency = it.latency_ns.as_ref();
        let interval = latency.and_then(|it| Some(format!("±{}", units::percent((it.high? - it.low?) / 2.0 / it.p50))));
        let remark = match (sweep.best.contains(&index), sweep.best_throughput.contains(&index)) {
            _ if it.failure.is_some() => "failed".to_owned(),
            _ if it.broken.is_some() => "wrong outputs".to_owned(),
            _ if it.device.emulated => "emulated".to_owned(),
            _ if it.stopped_early => "stopped early".to_owned(),
            (true, true) => "best".to_owned(),
            (true, false) => "best latency".to_owned(),
            (false, true) => "best throughput".to_owned(),
            (false, false) => it.fit.filter(|_| latency.is_none()).as_ref().map(word).unwrap_or_default(),
        };
        let figures = [
            latency
                .map(|latency| format!("{}{}", if it.device.simulated { "~" } else { "" }, units::time(latency.p50))),
            interval,
            it.samples_per_s.map(units::significant),
            it.sustained.as_ref().and_then(|it| it.sustained_ns).filter(|_| !it.device.emulated).map(units::time),
            it.joules_per_sample.map(units::joules),
            it.peak_memory_bytes.map(|bytes| units::bytes(bytes as f64)),
            it.compile_ns.map(|ns| format!("{ns}{}", if it.compile_cached { " cached" } else { "" })),
            it.fallbacks.map(units::exact),
            it.sqnr_db
                .map(|db| if db >= crate::report::IDENTICAL_DB { "same".to_owned() } else { format!("{db:.1} dB") }),
            it.agreement.map(units::percent),
            Some(remark),
        ];
        table.row(
            sweep.varied.iter().map(|key| it.values.get(key).cloned()).chain(figures).map(Option::unwrap_or_default),
        );
    }
    table
}

/// Both phases of a language model, of which the main table ranks one.
fn generation(document: &mut Document, sweep: &Sweep) {
    let has_figures = |it: &&Setting| it.time_to_first_token_ns.is_some() || it.tokens_per_s.is_some();
    if !sweep.settings.iter().any(|it| has_figures(&it)) {
        return;
    }
    let mut table = Table::new([Column::name("Setting"), Column::number("First token"), Column::number("Tokens/s")]);
    for it in sweep.settings.iter().filter(has_figures) {
        let about = |figure: String| format!("{}{figure}", if it.device.simulated { "~" } else { "" });
        let figures = [it.time_to_first_token_ns.map(units::time), it.tokens_per_s.map(units::significant)];
        table.row([label(sweep, it)].into_iter().chain(figures.map(|it| it.map(about).unwrap_or_default())));
    }
    document.heading("Generating text");
    document.table(table);
}
