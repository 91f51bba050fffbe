//! Whether a model from the compile cache is as good as a fresh one.

use std::io;

use wmk_plugin_api::{Manifest, Open};

use super::live::operators;
use super::session::{self, Session, WARMUP, are_alike, logits, on, read_back, usual_runs};
use crate::bench::{Bench, Verdict, files_under, require};
use crate::check::Check;

pub fn check(bench: &mut Bench, manifest: &Manifest, open: &Open) -> io::Result<()> {
    let (mut open, cache_dir) = (open.clone(), bench.folder("cache")?);
    open.cache_dir = Some(cache_dir.clone());
    let fresh = session::run(bench, &open, usual_runs())?;
    // Some devices have nothing worth keeping.
    if fresh.as_ref().is_ok_and(|fresh| !fresh.opened.compile_cached) && files_under(&cache_dir).is_empty() {
        bench.skip_one(Check::LiveCompileCache, &on(open.device)("nothing was cached".to_owned()));
        return Ok(());
    }
    let cached = session::run(bench, &open, usual_runs())?;
    open.profile = true;
    let profiled = session::run(bench, &open, usual_runs())?;
    let verdict = fresh.and_then(|fresh| is_reused(&fresh, &cached?)).and_then(|()| {
        let seen = read_back(bench, manifest, &profiled?.raw_dir, WARMUP);
        let verdict = seen.and_then(|seen| operators(&seen, open.device));
        verdict.map_err(|detail| format!("profiling with a filled cache: {detail}"))
    });
    bench.record(Check::LiveCompileCache, verdict.map_err(on(open.device)));
    Ok(())
}

fn is_reused(fresh: &Session, cached: &Session) -> Verdict {
    require(!fresh.opened.compile_cached, || "`compile_cached` is true with an empty cache".to_owned())?;
    require(cached.opened.compile_cached, || "`compile_cached` is false though the cache was filled".to_owned())?;
    require(are_alike(&logits(&fresh.outputs)?, &logits(&cached.outputs)?), || {
        "the cached model gives another output".to_owned()
    })
}
