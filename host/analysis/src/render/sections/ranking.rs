//! The main table: the top N, and what they leave.

use wmk_plugin_api::{Class, Metric, TimeBasis, Unit};

use super::cell;
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::render::rows::{self, Entry};
use crate::report::{Grouping, Measure, Operator, Profile, Settings};
use crate::{rank, units};

pub fn tables(document: &mut Document, profile: &Profile, settings: &Settings, view: &View) {
    if profile.operators.is_empty() {
        return;
    }
    let matching = rows::matching(profile, settings);
    if matching.is_empty() {
        return document.note(match &settings.filter {
            Some(filter) => format!("No name or type matches --filter {filter}."),
            None => "This capture gives no shapes.".to_owned(),
        });
    }
    let wholes = rows::wholes(profile);
    let ranked_by = profile.ranked_by.iter().chain(view.metrics);
    let columns = profile.columns();
    let mut metrics: Vec<&Metric> = ranked_by.filter_map(|name| columns.iter().find(|it| it.name == *name)).collect();
    metrics.dedup_by_key(|metric| &metric.name);
    let is_plain_view =
        view.all_rows && !view.explain && settings.by == Grouping::Operator && settings.filter.is_none();
    let repeats = if is_plain_view && wholes != [None] { rank::repeated_layers(profile) } else { Vec::new() };
    for &whole in &wholes {
        let of_whole: Vec<Entry> =
            matching.iter().copied().filter(|row| whole.is_none() || row.measure() == whole).collect();
        if wholes.len() > 1 && !of_whole.is_empty() {
            document.heading(match whole {
                Some(Measure::Cycles) => "By cycles, with shares of their own",
                _ => "By time, with shares of their own",
            });
        }
        let ranking = Ranking { profile, settings, whole, metrics: &metrics };
        match rows::with_repeats_added_up(&of_whole, &repeats, settings.top) {
            Some(added_up) => {
                ranking.add_to(document, added_up);
                document.note("A row with * adds up the same layer of several blocks; --top N lists single operators.");
            }
            None => ranking.add_to(document, of_whole),
        }
    }
    let untimed = profile.operators.iter().filter(|operator| operator.measure.is_none()).count() as u64;
    if untimed > 0 && profile.device.simulated {
        let names =
            Vec::from_iter(profile.operators.iter().filter(|it| it.measure.is_none()).map(Operator::shown_name));
        document.note(format!("Not estimated, and so not free: {}.", crate::prose::list(&names)));
    } else if untimed > 0 {
        document.note(format!("{} had no time of their own in the capture.", units::plural(untimed, "operator")));
    }
    if let Some(filter) = &settings.filter {
        document.note(format!(
            "{} --filter {filter}; shares are of the whole.",
            match matching.len() {
                1 => "1 row matches".to_owned(),
                count => format!("{count} rows match"),
            }
        ));
    }
}

struct Ranking<'a> {
    profile: &'a Profile,
    settings: &'a Settings,
    whole: Option<Measure>,
    metrics: &'a [&'a Metric],
}

impl Ranking<'_> {
    fn add_to(&self, document: &mut Document, rows: Vec<Entry>) {
        // Collectives are mostly waiting, and would crowd out the operators.
        let is_apart = |row: &Entry| row.class() == Class::Communication && self.settings.by == Grouping::Operator;
        let (mut apart, mut shown): (Vec<Entry>, Vec<Entry>) = rows.into_iter().partition(is_apart);
        if shown.is_empty() {
            std::mem::swap(&mut apart, &mut shown);
        }
        shown.truncate(self.settings.top);
        let Some(largest) = shown.iter().map(|row| row.share()).reduce(f64::max) else { return };

        let mut table = Table::new(self.columns());
        for (index, row) in shown.iter().enumerate() {
            let line = table.row(self.cells(*row, index + 1));
            line.bar = Some(row.share() / largest.max(f64::MIN_POSITIVE));
            line.other_name = telling_module(*row, &shown);
        }
        let (count, share) = rows::remainder(self.profile, self.whole, &[&shown[..], &apart].concat());
        let sum = |rows: &[Entry]| rows.iter().map(|row| row.share()).sum::<f64>();
        let rest = [
            (count > 0).then(|| {
                (format!("{} more {}", units::exact(count), if count == 1 { "operator" } else { "operators" }), share)
            }),
            (!apart.is_empty())
                .then(|| (format!("{}, ranked apart", units::plural(apart.len() as u64, "collective")), sum(&apart))),
            rows::unlisted(self.profile).map(|share| ("not listed in the capture".to_owned(), share)),
        ];
        for (name, share) in rest.into_iter().flatten() {
            let row = table.row([String::new(), name]);
            row.cells.pop();
            row.cells.push(units::percent(share));
            row.is_minor = true;
        }
        document.table(table);
        let source = |(index, row): (usize, &Entry)| {
            let code = row.operator()?.code.as_ref()?;
            Some(format!("#{} {}:{}", index + 1, code.file.as_ref()?, code.line?))
        };
        document.fact("Source", shown.iter().enumerate().filter_map(source));
    }

    fn columns(&self) -> Vec<Column> {
        let name = match self.settings.by {
            Grouping::Type => "Type",
            Grouping::Module => "Module",
            Grouping::Shape => "Type and input shapes",
            _ => "Operator",
        };
        let (cycles, time) =
            if self.profile.runs.measured.is_some() { ("Cycles/run", "Time/run") } else { ("Cycles", "Time") };
        let texts = [Column::number("#"), Column::name(name), Column::name("Type"), Column::text("On")];
        let members = if self.settings.by == Grouping::Operator { "Count" } else { "Operators" };
        let numbers = [members, "Calls", "Mean", cycles, time, "GFLOP/s"].into_iter();
        let numbers = numbers.chain(self.metrics.iter().map(|metric| &*metric.name)).chain(["Share"]);
        texts.into_iter().chain(numbers.map(Column::number)).collect()
    }

    /// Among operators, a group is a repeated layer, and any member has its type and device.
    fn one_of_repeats(&self, row: Entry) -> Option<&Operator> {
        let Entry::Group(group) = row else { return None };
        let id = group.members.first().filter(|_| self.settings.by == Grouping::Operator)?;
        self.profile.operators.iter().find(|operator| operator.id == *id)
    }

    fn cells(&self, row: Entry, rank: usize) -> Vec<String> {
        let operator = row.operator();
        let sample = operator.or_else(|| self.one_of_repeats(row));
        let is_estimate = |basis: &Option<TimeBasis>| *basis == Some(TimeBasis::Estimated);
        let is_estimated = match operator {
            Some(operator) => is_estimate(&operator.time_basis),
            None => {
                (row.cost_in(Measure::Cycles).is_some() || self.profile.device.simulated)
                    && self.profile.operators.iter().any(|it| is_estimate(&it.time_basis))
            }
        };
        let time = |ns: f64| format!("{}{}", if is_estimated { "~" } else { "" }, units::time(ns));
        let is_mixed = self.profile.placement.as_ref().is_some_and(|placement| placement.devices.len() > 1);
        // One call a run is the usual case, and needs no column.
        // A source that gives no count has 0 calls.
        let repeats = row.calls() > 0
            && self.profile.runs.measured.is_none_or(|runs| row.calls() > row.size().saturating_mul(runs.into()));
        let mean = row.measure().and_then(|measure| match (measure, row.cost_in(measure)?.mean) {
            (Measure::TimeNs, mean) => Some(time(mean)),
            (_, mean) => Some(units::count(mean)),
        });
        let mut cells = vec![
            rank.to_string(),
            row.label().to_owned(),
            cell(sample.filter(|it| type_says_more(it)), |it| it.op_type.clone()),
            cell(sample.and_then(|it| it.device).filter(|_| is_mixed), |device| device.to_string()),
            cell(operator.is_none().then(|| row.size()), units::exact),
            cell(repeats.then(|| row.calls()), units::exact),
            mean.filter(|_| repeats).unwrap_or_default(),
            cell(row.cost_in(Measure::Cycles), |cost| units::count(cost.per_run)),
            cell(row.cost_in(Measure::TimeNs), |cost| time(cost.per_run)),
            cell(row.gflops(), units::significant),
        ];
        cells.extend(self.metrics.iter().map(|it| cell(row.column(&it.name), |value| metric_value(value, it.unit))));
        cells.push(units::percent(row.share()));
        cells
    }
}

/// The module that the row's name begins with, if that and its type tell it from the others.
fn telling_module(row: Entry, shown: &[Entry]) -> Option<String> {
    let operator = row.operator().filter(|it| type_says_more(it))?;
    let is_like = |other: &&Operator| other.module == operator.module && other.op_type == operator.op_type;
    let like = shown.iter().filter_map(|other| other.operator()).filter(is_like);
    operator
        .module
        .clone()
        .filter(|module| row.label().trim_start_matches('/').starts_with(module) && like.count() == 1)
}

/// Where a GPU kernel's type is only its long name again, the name has better use for the room.
fn type_says_more(operator: &Operator) -> bool {
    const LONG: usize = 24;
    operator.op_type != operator.name && !(operator.op_type.len() > LONG && operator.name.contains(&operator.op_type))
}

pub fn metric_value(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Ns => units::time(value),
        Unit::Bytes => units::bytes(value),
        Unit::Ratio => units::percent(value),
        Unit::Percent => units::percent(value / 100.0),
        // Its name may hold a prefix already, as `clock_mhz` does.
        Unit::Other if (100.0..1e5).contains(&value.abs()) => units::significant(value),
        _ => units::count(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_whose_name_holds_its_unit_gets_no_second_prefix() {
        let shown = [(1850.0, Unit::Other), (1850.0, Unit::Count), (3.0, Unit::Other), (2.5e6, Unit::Other)];
        assert_eq!(shown.map(|(value, unit)| metric_value(value, unit)), ["1850", "1.85 k", "3", "2.50 M"]);
    }
}
