//! Requests that wait their turn. A latency counts that wait, and no layer's time does.

use wmk_plugin_api::{Finding, Profile, Scope, ScopeKind, Subject, Totals};

use crate::codes;

/// A device given more requests at once than it has streams to run them on.
pub struct Queue {
    requests: u64,
    /// Unknown in the summary of a benchmark that ran under a performance hint.
    streams: Option<u64>,
}

impl Queue {
    /// `latency_ns` and `layers_ns` are sums over the same runs.
    pub fn find(requests: u64, streams: Option<u64>, latency_ns: u64, layers_ns: u64) -> Option<Self> {
        let streams = streams.filter(|&streams| streams > 0);
        let is_queued = match streams {
            Some(streams) => requests > streams,
            // The hints ask for at least two requests a stream wherever they queue any, which doubles the latency.
            None => requests > 1 && layers_ns <= latency_ns / 2,
        };
        is_queued.then_some(Self { requests, streams })
    }

    /// Adds the finding and, where the streams are known, the wait as a part of the run.
    pub fn report(&self, run: Subject, latency_ns: u64, layers_ns: u64, profile: &mut Profile) {
        let requests = self.requests;
        let message = match self.streams {
            Some(streams) => {
                // By Little's law, a request runs for `streams / requests` of its latency while all streams are busy.
                let waiting = 1.0 - streams as f64 / requests as f64;
                let wait_ns = ((latency_ns as f64 * waiting) as u64).min(latency_ns.saturating_sub(layers_ns));
                let mut wait = Scope::new("queued behind other requests", ScopeKind::Wait);
                wait.totals = Some(Totals::time(profile.runs.count.map_or(1, u64::from), wait_ns));
                wait.parent = Some(run);
                profile.add_scope(wait);
                let (plural, percent) = (if streams == 1 { "" } else { "s" }, waiting * 100.0);
                format!(
                    "{requests} requests were in flight on {streams} stream{plural}, so each spent about \
                     {percent:.0}% of its latency waiting for the others"
                )
            }
            None => format!("{requests} requests were in flight, so the latency includes waiting for the others"),
        };
        let advice = "That suits throughput. For the latency of one request, use the latency hint: `-hint latency` in \
                      benchmark_app, or no PERFORMANCE_HINT in wmk.";
        profile.findings.push(Finding::warning(codes::QUEUED_REQUESTS, message, advice));
    }
}
