//! A line on the pipe from a worker. An empty one is a heartbeat.

use std::io;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::reduce::Decoder;
use wmk_plugin_api::LogLevel;

use super::Update;
use crate::system::logging::Timing;
use crate::system::threads;

/// Starts a line that holds a part of a profile. Profiles are nearly all of the traffic, so they go through `wmk-reduce`,
/// which is compiled for speed.
const PROFILE_MARK: &[u8] = b"profile ";

#[derive(Serialize, Deserialize)]
pub(super) enum Line {
    Update(Update),
    Log(LogLevel, String),
    End(Result<()>, Vec<Timing>),
}

impl Line {
    /// Gives `write` whole lines: one, or several for a profile. What can't be encoded arrives as `null`, which the
    /// other end reports.
    pub fn encode(self, mut write: impl FnMut(&[u8])) {
        let mut write_marked = |mark: &[u8], json: &[u8]| write(&[mark, json, b"\n"].concat());
        let encoded = match self {
            Self::Update(Update::Profile(reduced)) => {
                reduced.encode(&mut |json| write_marked(PROFILE_MARK, json)).map(threads::drop_aside)
            }
            other => serde_json::to_vec(&other).map(|json| write_marked(b"", &json)),
        };
        encoded.unwrap_or_else(|_| write_marked(b"", b"null"));
    }

    /// None if it is only a part of a profile, which `profiles` keeps.
    pub fn decode(line: &[u8], profiles: &mut Decoder) -> io::Result<Option<Self>> {
        let Some(json) = line.strip_prefix(PROFILE_MARK) else { return Ok(Some(serde_json::from_slice(line)?)) };
        let reduced = profiles.add(str::from_utf8(json).map_err(io::Error::other)?)?;
        Ok(reduced.map(|reduced| Self::Update(Update::Profile(reduced))))
    }
}
