//! The ranks of one import: those with folders of their own, and those that only a cluster's table lists.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_input::SkippedFiles;
use wmk_plugin_api::{Import, Sink, Step};

use crate::early::Early;
use crate::folders::Member;
use crate::rank::{ClusterRank, Rank, has_time, usable};
use crate::steps::{self, StepRow};

pub struct Job<'a> {
    request: &'a Import,
    /// Ranks from cluster files that no rank's own folder has matched.
    cluster: Vec<ClusterRank>,
    pub skipped: SkippedFiles,
    pub profiles: usize,
}

impl<'a> Job<'a> {
    pub fn new(request: &'a Import) -> Self {
        Self { request, cluster: Vec::new(), skipped: SkippedFiles::default(), profiles: 0 }
    }

    pub fn add_cluster(&mut self, path: &Path) {
        let read = steps::read_csv(path)
            .and_then(|(rows, losses)| usable(has_time(&rows), path, &losses).map(|()| (rows, losses)));
        let Some((rows, losses)) = self.skipped.ok_or_skip(read) else { return };
        let mut ranks: BTreeMap<u32, Vec<Step>> = BTreeMap::new();
        for StepRow { owner, step } in rows {
            ranks.entry(owner.unwrap_or(0)).or_default().push(step);
        }
        let mut losses = Some(losses);
        ranks.retain(|&rank, steps| !self.cluster.iter().any(|known| known.rank == rank && known.steps == *steps));
        let rank = |(rank, steps)| ClusterRank { source: path.to_owned(), rank, steps, losses: losses.take() };
        self.cluster.extend(ranks.into_iter().map(rank));
    }

    pub fn send_cluster_ranks(&mut self, sink: &mut Sink) {
        for listed in std::mem::take(&mut self.cluster) {
            let mut rank = Rank::default();
            rank.take_from_cluster(listed);
            self.profiles += rank.send(sink, |_| Rank::default());
        }
    }

    pub fn send_rank(&mut self, files: &[Member], sink: &mut Sink) {
        let mut rank = Rank::of(files, self.request, Early::default(), &mut self.skipped, sink);
        if let Some(at) = self.cluster.iter().position(|listed| rank.is_listed_as(listed)) {
            rank.take_from_cluster(self.cluster.remove(at));
        }
        // What can't be read has been noted already.
        let read_again =
            |sink: &mut Sink| Rank::of(files, self.request, Early::never(), &mut SkippedFiles::default(), sink);
        self.profiles += rank.send(sink, read_again);
    }
}
