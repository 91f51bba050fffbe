//! Collectives and link traffic, from `communication.json` or `analysis.db`. Times are milliseconds, and a
//! megabyte is a million bytes.
//!
//! ```text
//! {"step7": {"collective": {"hcom_allReduce__586_0_1@17522688603477080586": {      the name, and the group's id
//!    "Communication Time Info": {"Elapse Time(ms)": 2.3, "Transit Time(ms)": 1.2, "Wait Time(ms)": 0.07},
//!    "Communication Bandwidth Info": {"HCCS": {"Transit Size(MB)": 28.6, "Transit Time(ms)": 1.8}}},
//!   "Total Op Info": {...}},                                                       the sum of the others
//!  "p2p": {}}}
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use wmk_input::kernel::{self, CollectiveType};
use wmk_input::sqlite::Database;
use wmk_input::{Lenient, Losses, Number, Source, Unit, json};
use wmk_plugin_api::{Collective, Link, MAX_DURATION, Result};

const TOTAL: &str = "Total Op Info";
const NO_TIME: &str = "a collective's elapsed time is missing, negative or huge";

#[derive(Default)]
pub struct Communication {
    pub collectives: Vec<Collective>,
    pub links: BTreeMap<String, Link>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "Communication Time Info")]
    times: Times,
    #[serde(rename = "Communication Bandwidth Info", default)]
    links: BTreeMap<String, Traffic>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    #[serde(rename = "Elapse Time(ms)")]
    elapsed: Lenient,
    #[serde(rename = "Transit Time(ms)")]
    transit: Lenient,
    #[serde(rename = "Wait Time(ms)")]
    wait: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Traffic {
    #[serde(rename = "Transit Size(MB)")]
    megabytes: Lenient,
    #[serde(rename = "Transit Time(ms)")]
    time: Lenient,
}

/// Milliseconds as nanoseconds, or megabytes as bytes.
fn times_a_million(number: Option<Number>) -> Option<u64> {
    number?.nanos(Unit::Millis).filter(|&value| value <= MAX_DURATION as u64)
}

/// The collective called `name`, such as `hcom_allReduce__586_0_1`.
pub fn collective(id: String, name: &str, elapsed_ns: u64) -> Collective {
    let fused =
        Some(name).filter(|name| !name.starts_with("hcom_")).and_then(kernel::collective).map(CollectiveType::name);
    let op_type = fused.or(name.strip_prefix("hcom_").unwrap_or(name).split(['_', '@']).next()).unwrap_or(name);
    let mut collective = Collective::default();
    collective.point_to_point = ["send", "rec"].iter().any(|word| op_type.to_ascii_lowercase().contains(word));
    collective.id = id;
    collective.op_type = op_type.to_owned();
    collective.elapsed_ns = elapsed_ns;
    collective
}

impl Communication {
    fn add(&mut self, step: &str, kind: &str, name: &str, [elapsed, transit, wait]: [Option<Number>; 3]) -> Option<()> {
        let mut collective = collective(format!("{step}/{name}"), name, times_a_million(elapsed)?);
        collective.point_to_point |= kind == "p2p";
        collective.step = step.strip_prefix("step").filter(|number| !number.is_empty()).map(str::to_owned);
        collective.transit_ns = times_a_million(transit);
        collective.wait_ns = times_a_million(wait);
        self.collectives.push(collective);
        Some(())
    }

    fn add_traffic(&mut self, name: &str, megabytes: Option<Number>, time: Option<Number>) {
        if let (Some(bytes @ 1..), Some(time)) = (times_a_million(megabytes), times_a_million(time)) {
            let link = self.links.entry(name.to_owned()).or_default();
            name.clone_into(&mut link.name);
            link.bytes = link.bytes.saturating_add(bytes);
            link.transit_ns = link.transit_ns.saturating_add(time);
        }
    }

    fn finish(mut self) -> Self {
        // CANN 8.3 can give nearly every collective a transit time of 0 while its links carry gigabytes. Such
        // times were not measured, and the few that are left would pass for the whole.
        let untimed = self.collectives.iter().filter(|collective| collective.transit_ns == Some(0)).count();
        if !self.links.is_empty() && untimed * 2 > self.collectives.len() {
            self.collectives.iter_mut().for_each(|collective| collective.transit_ns = None);
        }
        // SDMA is the engine behind these three links, so its traffic is their total.
        if ["HCCS", "PCIE", "SIO"].iter().any(|link| self.links.contains_key(*link)) {
            self.links.remove("SDMA");
        }
        self.collectives.sort_by(|a, b| a.id.cmp(&b.id));
        self
    }
}

pub fn read_json(path: &Path) -> Result<(Communication, Losses)> {
    let mut all = Communication::default();
    let losses = json::walk(Source::open(path)?, &["*/*/*"], |item| {
        if let [step, kind, name] = item.keys()
            && !name.starts_with(TOTAL)
            && let Some(Entry { times, links }) = item.parse_or_skip()
        {
            match all.add(step, kind, name, [times.elapsed.0, times.transit.0, times.wait.0]) {
                Some(()) => links.iter().for_each(|(name, link)| all.add_traffic(name, link.megabytes.0, link.time.0)),
                None => item.skip(NO_TIME),
            }
        }
        Ok(())
    })?;
    Ok((all.finish(), losses))
}

pub fn read_database(database: &Database) -> Result<(Communication, Losses)> {
    let (mut all, mut losses) = (Communication::default(), database.losses());
    let columns = ["step", "type", "hccl_op_name", "group_name", "elapse_time", "transit_time", "wait_time"];
    database.scan("CommAnalyzerTime", &columns, |row| {
        losses.read(1);
        let name = format!("{}@{}", row.text(2), row.text(3));
        let times = std::array::from_fn(|at| row.number(4 + at));
        if !name.starts_with(TOTAL) && all.add(&row.text(0), &row.text(1), &name, times).is_none() {
            losses.skip(0, || NO_TIME.to_owned());
        }
    })?;
    // There is a row for each packet size, and each repeats the link's totals.
    let mut seen = BTreeSet::new();
    let columns = ["step", "hccl_op_name", "group_name", "transport_type", "transit_size", "transit_time"];
    database.scan("CommAnalyzerBandwidth", &columns, |row| {
        if !row.text(1).starts_with(TOTAL) && seen.insert([0, 1, 2, 3].map(|at| row.text(at).into_owned())) {
            all.add_traffic(&row.text(3), row.number(4), row.number(5));
        }
    })?;
    Ok((all.finish(), losses))
}
