//! The tracks of a device's streams, and of the host's threads that queued its tasks.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{
    NONE, Profile, Scope, ScopeKind, Sink, Span, SpanId, Subject, Timebase, Track, TrackId, TrackKind,
};

use crate::tasks::Launch;

#[derive(Default)]
pub struct Lanes {
    streams: FxHashMap<(u32, bool), TrackId>,
    /// The last task's, which is most often the next one's too.
    latest_stream: Option<((u32, bool), TrackId)>,
    threads: FxHashMap<u32, TrackId>,
    calls: FxHashMap<String, Subject>,
    /// One call can queue several tasks.
    launches: FxHashMap<(u32, i64), SpanId>,
}

impl Lanes {
    /// A stream is the device's queue. A collective uses several, so the table gives it no stream's id.
    #[inline]
    pub fn stream(&mut self, id: u32, communicates: bool, profile: &mut Profile) -> TrackId {
        let key = (id, communicates && id == NONE);
        if let Some((_, track)) = self.latest_stream.filter(|&(latest, _)| latest == key) {
            return track;
        }
        let track = *self.streams.entry(key).or_insert_with(|| {
            let name = match (id, communicates) {
                (NONE, true) => "communication".to_owned(),
                (NONE, false) => "compute".to_owned(),
                _ => format!("stream {id}"),
            };
            profile.add_track(Track::new(name, TrackKind::Queue, Timebase::Device))
        });
        self.latest_stream = Some((key, track));
        track
    }

    pub fn launch(&mut self, launch: &Launch, profile: &mut Profile, sink: &mut Sink) -> SpanId {
        *self.launches.entry((launch.thread, launch.start)).or_insert_with(|| {
            let thread = || Track::new(format!("thread {}", launch.thread), TrackKind::Thread, Timebase::Host);
            let track = *self.threads.entry(launch.thread).or_insert_with(|| profile.add_track(thread()));
            let call = self.calls.entry(launch.name.clone());
            let call = *call.or_insert_with_key(|name| profile.add_scope(Scope::new(name, ScopeKind::HostCall)));
            sink.span(Span::new(call, track, launch.start, launch.duration))
        })
    }
}
