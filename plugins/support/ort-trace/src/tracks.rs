//! Turns lanes into the profile's tracks.

use wmk_plugin_api::{Timebase, Track, TrackKind};

use crate::event::Lane;
use crate::nesting::SLACK;

pub(crate) fn tracks(lanes: &[Lane]) -> Vec<Track> {
    let mut processes = lanes.iter().filter_map(|lane| match lane {
        Lane::Thread { process, .. } => Some(process),
        _ => None,
    });
    let first = processes.next();
    let has_many_processes = processes.any(|process| Some(process) != first);
    let track = |lane: &Lane| {
        let (name, kind, timebase) = match lane {
            Lane::Thread { process, thread } if has_many_processes => {
                (format!("process {process} thread {thread}"), TrackKind::Thread, Timebase::Host)
            }
            Lane::Thread { thread, .. } => (format!("thread {thread}"), TrackKind::Thread, Timebase::Host),
            Lane::Stream(stream) => (format!("stream {stream}"), TrackKind::Queue, Timebase::Device),
            Lane::WebGpuQueue => ("WebGPU queue".to_owned(), TrackKind::Queue, Timebase::Device),
            // These providers place layers by offsets of their own, so gaps between them are not idle time.
            Lane::Device(lane) => (format!("device lane {lane}"), TrackKind::Other, Timebase::Host),
            Lane::Calls(thread) => (format!("calls on thread {thread}"), TrackKind::Other, Timebase::Host),
        };
        let mut track = Track::new(name, kind, timebase);
        track.resolution = SLACK.cast_unsigned();
        track
    };
    lanes.iter().map(track).collect()
}
