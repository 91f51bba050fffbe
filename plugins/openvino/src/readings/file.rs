//! Reads the raw file of a live run.

use std::collections::HashMap;
use std::path::Path;

use wmk_input::{Lines, Losses};
use wmk_plugin_api::{Error, MAX_DURATION, Result};

use super::{Entry, Header, Reading, VERSION};
use crate::layer::Layer;

pub struct Readings {
    pub header: Header,
    /// Every layer that was ever listed, in the order of first appearance.
    pub layers: Vec<Layer>,
    /// For each list in the file, where its layers are in `layers`.
    lists: Vec<Vec<usize>>,
    /// Each with the index of its list.
    pub runs: Vec<(usize, Reading)>,
    pub losses: Losses,
}

pub fn read(path: &Path) -> Result<Readings> {
    let broken = |line: u64, cause: &str| Error::broken(format!("{}: line {line}: {cause}", path.display()));
    let mut lines = Lines::open(path)?;
    let header: Header = loop {
        let line = lines.next_line()?.ok_or_else(|| broken(1, "the header is missing"))?;
        if line.text.trim_start().starts_with('{') {
            break serde_json::from_str(line.text).map_err(|error| broken(line.number, &error.to_string()))?;
        }
    };
    if header.wmk_openvino_readings != VERSION {
        return Err(broken(1, "a later plugin wrote this file\nUpdate the openvino plugin."));
    }
    let (layers, lists, runs) = Default::default();
    let mut readings = Readings { header, layers, lists, runs, losses: Losses::new(path) };
    let mut places = HashMap::new();
    while let Some(line) = lines.next_line()? {
        match serde_json::from_str(line.text) {
            Ok(Entry::Layers(layers)) => readings.add_list(layers, &mut places),
            Ok(Entry::Run(reading)) => readings.add_run(reading).map_err(|cause| broken(line.number, cause))?,
            Err(_) if line.text.trim().is_empty() => {}
            Err(_) if line.unterminated => readings.losses.cut_at(line.number),
            // Skipping a run would miscount the runs behind every later mean.
            Err(error) => return Err(broken(line.number, &error.to_string())),
        }
    }
    if lines.losses().is_cut() {
        readings.losses.cut_at(0);
    }
    Ok(readings)
}

impl Readings {
    /// Names may repeat, so a layer is known by its name, its type, and how many such came before it in its list.
    fn add_list(&mut self, layers: Vec<Layer>, places: &mut HashMap<(String, String, usize), usize>) {
        let mut repeats = HashMap::new();
        let place = |layer: Layer| {
            let repeat =
                *repeats.entry((layer.name.clone(), layer.node_type.clone())).and_modify(|n| *n += 1).or_insert(0);
            *places.entry((layer.name.clone(), layer.node_type.clone(), repeat)).or_insert_with(|| {
                self.layers.push(layer);
                self.layers.len() - 1
            })
        };
        let list = layers.into_iter().map(place).collect();
        self.lists.push(list);
    }

    fn add_run(&mut self, reading: Reading) -> Result<(), &'static str> {
        if self.lists.is_empty() {
            self.lists.push(Vec::new());
        }
        let list = self.lists.len() - 1;
        if reading.real_us.len() != self.lists[list].len() || reading.cpu_us.len() != reading.real_us.len() {
            return Err("the run doesn't have one figure for each layer");
        }
        if reading.wall_ns > MAX_DURATION.cast_unsigned() {
            return Err("the run's wall time is out of range");
        }
        self.losses.read(1);
        self.runs.push((list, reading));
        Ok(())
    }

    /// How many runs to leave out: as asked, else those marked, and at least the first of three or more.
    pub fn warmup(&self, asked: Option<u32>) -> usize {
        let marked = self.runs.iter().take_while(|(_, reading)| reading.warmup).count();
        asked.map_or(marked.max(usize::from(self.runs.len() >= 3)), |count| count as usize)
    }

    /// The layers of one reading, with their real and CPU time. `None` for a time that is out of range.
    pub fn figures(&self, run: usize) -> impl Iterator<Item = (usize, Option<u64>, Option<u64>)> {
        let (list, reading) = &self.runs[run];
        let nanos = |micros: &i64| (0..=MAX_DURATION / 1000).contains(micros).then(|| micros.cast_unsigned() * 1000);
        let times = reading.real_us.iter().zip(&reading.cpu_us);
        self.lists[*list].iter().zip(times).map(move |(&layer, (real, cpu))| (layer, nanos(real), nanos(cpu)))
    }
}
