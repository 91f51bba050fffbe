//! The running `host/python/precision.py`. It is started for the first request, and stays for the others.

use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};

use crate::store::cache::Cache;
use crate::store::python::{Python, Script, Tool};
use crate::system::cleanup::Scratch;

#[derive(Default)]
pub struct QuantiserScript {
    /// With its working folder.
    running: Option<(Script, Scratch)>,
}

impl QuantiserScript {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn start(&mut self, python: &Python, cache: &Cache) -> Result<()> {
        let folder = cache.scratch()?;
        self.running = Some((python.start(Tool::Precision, folder.path())?, folder));
        Ok(())
    }

    /// Returns at once, while the script works.
    pub fn ask(&mut self, request: &serde_json::Value) -> Result<()> {
        self.script()?.ask(request)
    }

    /// A script that has failed is stopped, so the next request gets a new one.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.script()?.answer().inspect_err(|_| self.running = None)
    }

    fn script(&mut self) -> Result<&mut Script> {
        let (script, _) = self.running.as_mut().ok_or_else(|| Error::failed("the quantiser isn't running"))?;
        Ok(script)
    }
}
