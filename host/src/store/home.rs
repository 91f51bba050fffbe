//! The user's data folder: installed plugins, fetched runtimes, downloaded models and small caches.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use wmk_analysis::error::{Error, Result};

/// Nothing is created until something is stored.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `WMK_HOME`, else `wmk` in the platform's data folder.
    pub fn locate() -> Result<Self> {
        if let Some(root) = std::env::var_os("WMK_HOME").filter(|root| !root.is_empty()) {
            // Workers run in another directory.
            return std::path::absolute(&root)
                .map(Self::at)
                .map_err(|error| Error::unreadable(Path::new(&root), error));
        }
        let platform = etcetera::choose_base_strategy()
            .map_err(|_| Error::usage("cannot find your home folder; set WMK_HOME to a folder for wmk's data"))?;
        // On Windows the data folder roams between machines, which suits neither libraries nor gigabytes.
        Ok(Self::at(if cfg!(windows) { platform.cache_dir() } else { platform.data_dir() }.join("wmk")))
    }

    pub fn at(root: PathBuf) -> Self {
        Self(root)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn plugins(&self) -> PathBuf {
        self.0.join("plugins")
    }

    pub fn runtimes(&self) -> PathBuf {
        self.0.join("runtimes")
    }

    pub fn models(&self) -> PathBuf {
        self.0.join("models")
    }

    /// The data folder of the Windows wmk that runs under Wine.
    pub fn under_wine(&self) -> Self {
        Self(self.0.join("wine"))
    }

    /// For answers that can be worked out again.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }
}
