//! The note in a live run's raw folder, which lets `wmk analyze` read the folder as the run did.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_analysis::report::write_json;

use crate::system::staged;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunNote {
    /// As `--ep` names it.
    pub provider: String,
    /// How many of the first runs in the files are warm-up.
    pub warmup: u32,
    /// The value of each dynamic dimension.
    #[serde(default)]
    pub dims: BTreeMap<String, u64>,
    /// By input, the values that `--input` set or that steer a branch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
}

impl RunNote {
    const FILE: &str = "wmk-run.json";
    /// What the vendor's libraries printed during the run.
    pub const LOG_FILE: &str = "wmk-vendor-output.log";

    pub fn write(&self, raw_dir: &Path) -> Result<()> {
        staged::write(&raw_dir.join(Self::FILE), |out| write_json(self, out))
    }

    /// The note of the raw folder that holds `file`, directly or in a folder of its own.
    pub fn above(file: &Path) -> Option<Self> {
        let json = file.ancestors().skip(1).take(3).find_map(|folder| std::fs::read(folder.join(Self::FILE)).ok())?;
        serde_json::from_slice(&json).ok()
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(Self::FILE).is_file()
    }

    pub fn is_own_file(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name == Self::FILE || name == Self::LOG_FILE)
    }
}
