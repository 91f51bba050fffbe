//! The report as one typed row a line. Each row has a `type`, and a profile's rows say which profile they are of.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::View;
use super::rows::{self, Entry};
use crate::prose::word;
use crate::report::{Profile, Report};

pub fn write(report: &Report, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let Report { schema_version, wmk_version, model, machine, settings, overall, llm, .. } = report;
    let of = &run_of(report, None);
    let busy_machine = report.profiles.iter().any(Profile::is_disturbed);
    let head = json!({
        "schema_version": schema_version, "wmk_version": wmk_version, "model": model, "machine": machine,
        "settings": settings, "llm": llm, "busy_machine": busy_machine,
    });
    write_row("report", of, &head, out)?;
    let summary = json!({"shares": overall.shares, "verdict": overall.verdict, "highest": overall.highest});
    write_row("overall", of, &summary, out)?;
    write_rows("slow_rank", of, &overall.slow_ranks, out)?;
    write_rows("finding", of, &overall.findings, out)?;
    write_rows("failure", of, &report.failures, out)?;
    write_rows("fix", of, &report.fix, out)?;
    write_rows("gate", of, &report.gates, out)?;
    write_rows("unread_file", of, report.unread_files.iter().map(|path| json!({"path": path})), out)?;
    report.profiles.iter().try_for_each(|profile| write_profile(profile, report, view, out))
}

/// What every row says of its run, so that the rows of many runs make one table.
fn run_of(report: &Report, profile: Option<&Profile>) -> serde_json::Value {
    let model = profile.map_or(report.model.as_ref(), |profile| report.model_of(profile));
    let only = profile.or(report.profiles.first().filter(|_| report.profiles.len() == 1));
    let provider =
        only.map(|it| it.live.as_ref().map(|live| &live.provider).or(it.target.as_ref()).unwrap_or(&it.plugin));
    json!({
        "run_id": report.run_id, "created": report.created, "tags": report.tags,
        "model_name": model.map(|model| &model.name), "provider": provider,
    })
}

fn write_profile(it: &Profile, report: &Report, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut of = run_of(report, Some(it));
    of["profile"] = json!(it.label);
    of["emulated"] = json!(it.device.emulated);
    of["simulated"] = json!(it.device.simulated);
    let of = &of;
    let head = json!({
        "plugin": it.plugin, "rank": it.rank, "source": it.source, "device": it.device, "versions": it.versions,
        "runs": it.runs, "latency_ns": it.latency_ns, "live": it.live, "ranked_by": it.ranked_by,
        "estimate_basis": it.estimate_basis, "shares": it.shares, "verdict": it.verdict, "top": it.top,
        "figures": it.figures, "target": it.target, "compiled": it.compiled, "phase": it.phase, "component": it.component,
        "tokens_per_s": it.tokens_per_s, "precision": it.precision, "accuracy": it.accuracy, "caveats": it.caveats,
        "machine": report.machine_of(it),
        "memory_peak": it.memory_peak,
    });
    write_row("profile", of, &head, out)?;
    if let Some(sustained) = &it.sustained {
        let mut summary = json!(sustained);
        summary.as_object_mut().map(|fields| [fields.remove("windows"), fields.remove("sensors")]);
        write_row("sustained", of, &summary, out)?;
        let mut of_pass = of.clone();
        of_pass["stand_in"] = json!(sustained.stand_in);
        write_rows("window", of, &sustained.windows, out)?;
        write_rows("sensor", &of_pass, &sustained.sensors, out)?;
        write_rows("accelerator_use", &of_pass, &it.accelerator_use, out)?;
    }
    write_rows("energy", of, &it.energy, out)?;
    write_rows("metric", of, &it.metrics, out)?;
    let most = if view.all_rows { usize::MAX } else { report.settings.top };
    for row in rows::matching(it, &report.settings).into_iter().take(most) {
        match row {
            Entry::Operator(operator) => write_row("operator", of, operator, out)?,
            Entry::Group(group) => write_row(&format!("by_{}", word(&report.settings.by)), of, group, out)?,
        }
    }
    write_rows("op_type", of, &it.op_types, out)?;
    write_rows("shape", of, &it.shapes, out)?;
    write_rows("budget", of, &it.budget, out)?;
    write_rows("placement", of, &it.placement, out)?;
    write_rows("step", of, &it.steps, out)?;
    write_rows("track", of, &it.tracks, out)?;
    write_rows("queue", of, &it.queues, out)?;
    write_rows("scope", of, &it.scopes, out)?;
    write_rows("collective_type", of, it.communication.iter().flat_map(|it| &it.types), out)?;
    write_rows("link", of, it.communication.iter().flat_map(|it| &it.links), out)?;
    write_rows("gap", of, it.host.iter().flat_map(|it| &it.gaps), out)?;
    write_rows("launches", of, it.host.iter().flat_map(|it| &it.launches), out)?;
    write_row("health", of, &it.explain.health, out)?;
    write_row("coverage", of, &it.explain.coverage, out)?;
    write_rows("device", of, &it.explain.devices, out)?;
    write_rows("top_function", of, &it.explain.top_functions, out)?;
    write_rows("top_dispatch", of, &it.explain.slowest_dispatches, out)?;
    write_rows("queue_operations", of, &it.explain.queue_operations, out)?;
    write_rows("memory", of, &it.explain.memory, out)?;
    write_rows("advice", of, &it.advice, out)?;
    write_rows("finding", of, &it.findings, out)
}

fn write_rows(
    kind: &str,
    of: &impl Serialize,
    rows: impl IntoIterator<Item: Serialize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    rows.into_iter().try_for_each(|row| write_row(kind, of, &row, out))
}

/// Writes the fields of `of` and of `row` as one object.
pub fn write_row(kind: &str, of: &impl Serialize, row: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Typed<'a, A, B> {
        r#type: &'a str,
        #[serde(flatten)]
        of: A,
        #[serde(flatten)]
        row: B,
    }
    serde_json::to_writer(&mut *out, &Typed { r#type: kind, of, row })?;
    out.write_all(b"\n")
}
