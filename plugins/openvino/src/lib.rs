//! The wmk plugin for Intel OpenVINO and VTune.

mod layer;
mod live;
mod metrics;
mod npu;
mod readings;

use std::path::PathBuf;

use wmk_input::Head;
use wmk_plugin_api::{Claim, Devices, DevicesFound, Import, Imported, Open, Opened, Plugin, Result, Session, Sink};

/// Runs models through OpenVINO's C API, and reads what Intel's tools write.
#[derive(Default)]
pub struct OpenVino;

impl Plugin for OpenVino {
    const MANIFEST: &str = include_str!("../plugin.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        let ours = files.iter().filter(|path| Head::read(path).is_ok_and(|head| readings::recognises(&head)));
        Ok(ours.map(|path| Claim::new(readings::FORMAT, vec![path.clone()])).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        request.files.iter().try_for_each(|path| readings::import(path, request.warmup, sink))?;
        Ok(Imported::default())
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        live::list_devices(request)
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        live::open(request)
    }
}

wmk_plugin_api::export_plugin!(OpenVino);
