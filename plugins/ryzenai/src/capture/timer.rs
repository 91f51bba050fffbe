//! XRT's timer file, `record_timer_ts.json`.
//!
//! ```text
//! {"header": {"clock_freq_MHz": 1000, "buffer_size": 196608},
//!  "record_timer_ts": [{"id": 3145730, "cycle": 5000},      kind 3: layer 2 of group 0 starts
//!                      {"id": 2097154, "cycle": 9000}]}     kind 2: it ends
//! ```
//!
//! An id is a kind above twenty bits that hold a group and a layer. The records are a ring buffer written out from
//! its first slot, so in a full one the cycles fall once, where the newest record meets the oldest. The header's
//! clock is a constant of the writer's, and later versions leave it out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_input::{Losses, Number, Source, json};
use wmk_plugin_api::{MAX_DURATION, Result};

const LAYER_BITS: u32 = 20;
const LAYER_END: u64 = 2;
const LAYER_START: u64 = 3;
const LAUNCH_START: u64 = 10;
const LAUNCH_END: u64 = 11;
/// The marks around a group and around the load of its configuration.
const GROUP_MARKS: [u64; 4] = [0, 1, 4, 5];

/// A layer's id without its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LayerId(u64);

impl LayerId {
    /// The layer whose start `id` marks, if it marks one.
    pub fn started_by(id: u64) -> Option<Self> {
        (id >> LAYER_BITS == LAYER_START).then_some(Self::of(id))
    }

    fn of(id: u64) -> Self {
        Self(id & ((1 << LAYER_BITS) - 1))
    }

    /// What to call a layer that no table names.
    pub fn fallback_name(self) -> String {
        format!("group {} layer {}", self.0 >> 10, self.0 & 1023)
    }

    /// Layers with no instructions of their own share this number, and are never timed.
    pub fn is_placeholder(self) -> bool {
        self.0 & 1023 == 1023
    }
}

/// One execution of a layer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub layer: LayerId,
    pub cycles: i64,
    start: u64,
    /// Counted from the oldest that the file holds.
    pub inference: u32,
}

pub(super) struct Timer {
    pub path: PathBuf,
    /// Oldest first.
    pub calls: Vec<Call>,
    /// The cycles of each launch of a partition.
    pub launches: Vec<i64>,
    pub header_clock_mhz: Option<f64>,
    /// Older records were overwritten.
    pub is_wrapped: bool,
    /// Starts without an end, and ends without a start.
    pub unpaired: u64,
    pub invalid: u64,
    pub unknown: u64,
    pub losses: Losses,
}

#[derive(Deserialize)]
struct Record {
    id: Number,
    cycle: Number,
}

impl Timer {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut records, mut header_clock_mhz, mut invalid) = (Vec::new(), None, 0);
        let losses = json::walk(Source::open(path)?, &["record_timer_ts/*", "header/clock_freq_MHz"], |item| {
            if item.pattern() == 1 {
                let clock = item.parse::<Number>().ok().map(Number::to_f64);
                header_clock_mhz = clock.filter(|clock| clock.is_finite() && *clock >= 1.0);
            } else if item.text() != r#""""#
                && let Some(Record { id, cycle }) = item.parse_or_skip()
            {
                match id.to_u64().zip(cycle.to_u64()) {
                    Some(record) => records.push(record),
                    None => invalid += 1,
                }
            }
            Ok(())
        })?;

        let is_wrapped = matches!(records[..], [(_, first), .., (_, last)] if last < first);
        let mut timer = Self {
            path: path.to_owned(),
            calls: Vec::new(),
            launches: Vec::new(),
            header_clock_mhz,
            is_wrapped,
            unpaired: 0,
            invalid,
            unknown: 0,
            losses,
        };
        let oldest = records.iter().zip(0..).min_by_key(|((_, cycle), _)| *cycle).map_or(0, |(_, position)| position);
        let (newer, older) = records.split_at(if is_wrapped { oldest } else { 0 });
        // What a cut took lies between the two halves, so no pair may bridge them.
        if timer.losses.is_cut() {
            timer.pair(older.iter());
            timer.pair(newer.iter());
        } else {
            timer.pair(older.iter().chain(newer));
        }
        timer.number_inferences();
        Ok(timer)
    }

    fn pair<'a>(&mut self, records: impl Iterator<Item = &'a (u64, u64)>) {
        let mut open = BTreeMap::new();
        for &(id, cycle) in records {
            let (kind, layer) = (id >> LAYER_BITS, LayerId::of(id));
            let is_launch = matches!(kind, LAUNCH_START | LAUNCH_END);
            match kind {
                LAYER_START | LAUNCH_START => {
                    self.unpaired += u64::from(open.insert((is_launch, layer), cycle).is_some());
                }
                LAYER_END | LAUNCH_END => match open.remove(&(is_launch, layer)) {
                    None => self.unpaired += 1,
                    Some(start) => match cycles_between(start, cycle) {
                        None => self.invalid += 1,
                        Some(cycles) if is_launch => self.launches.push(cycles),
                        Some(cycles) => self.calls.push(Call { layer, cycles, start, inference: 0 }),
                    },
                },
                _ => self.unknown += u64::from(!GROUP_MARKS.contains(&kind)),
            }
        }
        self.unpaired += open.len() as u64;
    }

    /// Nothing marks an inference, but each runs every layer once.
    fn number_inferences(&mut self) {
        self.calls.sort_by_key(|call| call.start);
        let (mut seen, mut inference) = (BTreeSet::new(), 0);
        for call in &mut self.calls {
            if !seen.insert(call.layer) {
                seen = BTreeSet::from([call.layer]);
                inference += 1;
            }
            call.inference = inference;
        }
    }

    pub fn inferences(&self) -> u32 {
        self.calls.last().map_or(0, |call| call.inference + 1)
    }

    pub fn layers(&self) -> BTreeSet<LayerId> {
        self.calls.iter().map(|call| call.layer).collect()
    }
}

fn cycles_between(start: u64, end: u64) -> Option<i64> {
    end.checked_sub(start)?.try_into().ok().filter(|&cycles| cycles <= MAX_DURATION)
}
