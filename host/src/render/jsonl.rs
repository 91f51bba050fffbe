//! The report as one typed row a line. Each row has a `type`, and a profile's rows say which profile they are of.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::rows::{self, Row};
use super::{View, word};
use crate::report::{Profile, Report};

pub fn write(report: &Report, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let Report { schema_version, wmk_version, created, model, machine, settings, overall, .. } = report;
    let head = json!({
        "schema_version": schema_version, "wmk_version": wmk_version, "created": created, "model": model,
        "machine": machine, "settings": settings,
    });
    write_row("report", &(), &head, out)?;
    let summary = json!({"shares": overall.shares, "verdict": overall.verdict, "highest": overall.highest});
    write_row("overall", &(), &summary, out)?;
    write_rows("slow_rank", &(), &overall.slow_ranks, out)?;
    write_rows("finding", &(), &overall.findings, out)?;
    write_rows("failure", &(), &report.failures, out)?;
    write_rows("unread_file", &(), report.unread_files.iter().map(|path| json!({"path": path})), out)?;
    report.profiles.iter().try_for_each(|profile| write_profile(profile, report, view, out))
}

fn write_profile(it: &Profile, report: &Report, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let of = &json!({"profile": it.label, "emulated": it.device.emulated});
    let head = json!({
        "plugin": it.plugin, "rank": it.rank, "source": it.source, "device": it.device, "versions": it.versions,
        "runs": it.runs, "latency_ns": it.latency_ns, "live": it.live, "ranked_by": it.ranked_by,
        "estimate_basis": it.estimate_basis, "shares": it.shares, "verdict": it.verdict, "top": it.top,
        "figures": it.figures,
    });
    write_row("profile", of, &head, out)?;
    write_rows("metric", of, &it.metrics, out)?;
    let most = if view.all_rows { usize::MAX } else { report.settings.top };
    for row in rows::matching(it, &report.settings).into_iter().take(most) {
        match row {
            Row::Operator(operator) => write_row("operator", of, operator, out)?,
            Row::Group(group) => write_row(&format!("by_{}", word(&report.settings.by)), of, group, out)?,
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
