//! A line on the pipe from a worker. An empty one is a heartbeat.

use std::io;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::reduce::Reduced;
use wmk_plugin_api::LogLevel;

use super::Update;
use crate::system::logging::Timing;

/// Starts a line that holds a profile. Profiles are nearly all of the traffic, so they go through `wmk-reduce`,
/// which is compiled for speed.
const PROFILE_MARK: &[u8] = b"profile ";

#[derive(Serialize, Deserialize)]
pub(super) enum Line {
    Update(Update),
    Log(LogLevel, String),
    End(Result<()>, Vec<Timing>),
}

impl Line {
    /// In pieces, with its line end. A line that can't be encoded arrives as `null`, which the other end reports.
    pub fn encode(&mut self) -> Vec<Vec<u8>> {
        let pieces = match self {
            Self::Update(Update::Profile(reduced)) => {
                reduced.encode().map(|[first, second]| vec![PROFILE_MARK.to_vec(), first, second])
            }
            other => serde_json::to_vec(other).map(|line| vec![line]),
        };
        let mut pieces = pieces.unwrap_or_else(|_| vec![b"null".to_vec()]);
        pieces.last_mut().into_iter().for_each(|last| last.push(b'\n'));
        pieces
    }

    pub fn decode(line: &[u8]) -> io::Result<Self> {
        let Some(json) = line.strip_prefix(PROFILE_MARK) else { return Ok(serde_json::from_slice(line)?) };
        let reduced = Reduced::decode(str::from_utf8(json).map_err(io::Error::other)?)?;
        Ok(Self::Update(Update::Profile(reduced.into())))
    }
}
