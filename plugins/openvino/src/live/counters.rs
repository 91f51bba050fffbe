//! Reads a profiled session's counters into its raw file.

use std::time::Duration;

use wmk_plugin_api::{DeviceKind, Error, Open, Opened, Result};

use crate::readings::{Header, Reading, Recorder};
use crate::runtime::{Request, nanos};

pub struct CounterLog {
    recorder: Recorder,
    /// The time of each run whose counters are read only at the end, and whether it was a warm-up.
    deferred: Option<Vec<(Duration, bool)>>,
}

impl CounterLog {
    pub fn create(request: &Open, opened: &Opened, streams: u32) -> Result<Self> {
        let header = Header::new(opened.device.clone(), opened.versions.clone(), streams, opened.requests_in_flight);
        // On a CPU or GPU, requests share their counters, and reading them fails while another request is running.
        // Only the last means count there. An NPU's request has counters of its own.
        let is_shared = opened.requests_in_flight.is_some() && request.device != DeviceKind::Npu;
        Ok(Self { recorder: Recorder::create(&request.raw_dir, &header)?, deferred: is_shared.then(Vec::new) })
    }

    /// Notes a run that `request` has just ended.
    pub fn add_run(&mut self, request: &Request, elapsed: Duration, warmup: bool) -> Result<()> {
        match &mut self.deferred {
            Some(runs) => runs.push((elapsed, warmup)),
            None => self.record(request, &[(elapsed, warmup)])?,
        }
        Ok(())
    }

    /// Completes the file. No request may be running.
    pub fn close(mut self, request: &Request) -> Result<()> {
        if let Some(runs) = self.deferred.take().filter(|runs| !runs.is_empty()) {
            self.record(request, &runs)?;
        }
        self.recorder.close()
    }

    fn record(&mut self, request: &Request, runs: &[(Duration, bool)]) -> Result<()> {
        let counters =
            request.counters().map_err(|cause| Error::failed(format!("OpenVINO gave no counters: {cause}")))?;
        let (real_us, cpu_us): (Vec<_>, Vec<_>) =
            counters.iter().map(|counter| (counter.real_us, counter.cpu_us)).unzip();
        self.recorder.list_layers(counters.into_iter().map(|counter| counter.layer).collect())?;
        runs.iter().try_for_each(|&(elapsed, warmup)| {
            self.recorder.add_run(Reading {
                wall_ns: nanos(elapsed),
                warmup,
                real_us: real_us.clone(),
                cpu_us: cpu_us.clone(),
            })
        })
    }
}
