//! Which files belong to one rank.
//!
//! ```text
//! ANY_ascend_pt/profiler_info_3.json
//! ANY_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv
//! ANY_ascend_pt/PROF_ANY/mindstudio_profiler_output/op_summary_slice_0_20260101120000.csv
//! ```
//!
//! The tables don't say which rank wrote them, so only their place can.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::files::{Content, File, file_name};

pub const TORCH_OUTPUT: &str = "ASCEND_PROFILER_OUTPUT";
const MSPROF_OUTPUT: &str = "mindstudio_profiler_output";

/// A file, with what its name adds.
pub struct Member {
    pub file: File,
    /// Its number, if it is one slice of a long table.
    pub slice: Option<u64>,
    /// Any other numbers in its name: a rank, or the time of export.
    numbers: Vec<u64>,
    /// An earlier file has the same content.
    pub is_copy: bool,
}

/// Each rank's files, the preferred forms first.
pub fn ranks(files: Vec<File>) -> Vec<Vec<Member>> {
    let homes: BTreeSet<PathBuf> = files.iter().map(|file| home(&file.path).to_owned()).collect();
    let mut infos: BTreeMap<PathBuf, usize> = BTreeMap::new();
    for file in files.iter().filter(|file| file.content == Content::Info) {
        *infos.entry(home(&file.path).to_owned()).or_default() += 1;
    }
    let mut folders: BTreeMap<PathBuf, Vec<Member>> = BTreeMap::new();
    for file in files {
        let home = home(&file.path);
        // torch_npu keeps msprof's folder inside its own, and people rename the output folder.
        let is_inner = |outer: &&Path| {
            let is_msprof = file_name(home).starts_with("prof_") && homes.contains(*outer);
            !infos.contains_key(home)
                && (infos.get(*outer) == Some(&1) || is_msprof && file_name(outer).ends_with("_ascend_pt"))
        };
        let root = home.parent().filter(is_inner).unwrap_or(home).to_owned();
        folders.entry(root).or_default().push(Member::new(file));
    }
    folders.into_values().flat_map(split).collect()
}

fn home(file: &Path) -> &Path {
    let folder = file.parent().unwrap_or(file);
    let is_output = folder.ends_with(TORCH_OUTPUT) || folder.ends_with(MSPROF_OUTPUT);
    folder.parent().filter(|_| is_output).unwrap_or(folder)
}

/// The 14 digits of a date and time.
fn is_export_time(number: u64) -> bool {
    number >= 10_000_000_000_000
}

impl Member {
    fn new(file: File) -> Self {
        let name = file_name(&file.path);
        let numbers =
            |text: &str| -> Vec<u64> { text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect() };
        let (before, after) = name.split_once("slice_").unwrap_or((&name, ""));
        let mut after = numbers(after).into_iter();
        let slice = after.next();
        // The slices of one table are written at different times.
        let kept =
            numbers(before).into_iter().chain(after).filter(|&number| slice.is_none() || !is_export_time(number));
        Self { file, slice, numbers: kept.collect(), is_copy: false }
    }

    /// The numbers that could be a rank's. The one in `name (1).csv` is a browser's.
    fn rank_numbers(&self) -> Vec<u64> {
        let is_download = file_name(&self.file.path).contains(").");
        let numbers = &self.numbers[..self.numbers.len().saturating_sub(usize::from(is_download))];
        numbers.iter().copied().filter(|&number| !is_export_time(number)).collect()
    }
}

/// A folder is one rank, unless it has different files of one kind. Then the numbers in their names group them.
fn split(mut members: Vec<Member>) -> Vec<Vec<Member>> {
    members.sort_by_cached_key(|member| (member.file.content, member.slice, member.file.path.clone()));
    let (mut contents, mut places, mut is_one_rank) = (BTreeSet::new(), BTreeSet::new(), true);
    // torch_npu and msprof each write a timeline of the same tasks. Beside a table, they are only spares.
    let has_table = members.first().is_some_and(|best| best.file.content < Content::Timeline);
    let is_spare = |member: &Member| has_table && member.file.content == Content::Timeline;
    for member in &mut members {
        let place = (member.file.content, member.slice);
        member.is_copy = !contents.insert((place, member.file.fingerprint, member.rank_numbers()));
        is_one_rank &= member.is_copy || is_spare(member) || places.insert(place);
    }
    if is_one_rank {
        return vec![members];
    }
    let (mut ranks, mut taken) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for member in members.into_iter().filter(|member| !member.is_copy && !is_spare(member)) {
        // Names with the same numbers, such as `before.csv` and `after.csv`, pair up in order.
        let earlier: &mut usize = taken.entry((member.numbers.clone(), member.file.content, member.slice)).or_default();
        ranks.entry((member.numbers.clone(), *earlier)).or_default().push(member);
        *earlier += 1;
    }
    ranks.into_values().collect()
}
