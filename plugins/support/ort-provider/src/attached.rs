//! A provider that the loaded runtime can use.

use std::path::Path;

use wmk_ort_session::{CPU_PROVIDER, OrtSession, Runtime, Setup};
use wmk_plugin_api::{Device, DeviceKind, DevicesFound, Error, Finding, Open, Opened, Result, Session};

use crate::offers::{self, QNN};
use crate::{capture, library, webgpu};

const SUFFIX: &str = "ExecutionProvider";
/// What people call providers, beside their own names.
const NICKNAMES: [(&str, &str); 2] = [("dml", "directml"), ("tensorrt", "trt")];

/// A provider that the loaded runtime can use.
pub struct Attached {
    pub(crate) runtime: &'static Runtime,
    /// Such as `WebGpuExecutionProvider`.
    pub(crate) name: String,
    pub(crate) is_built_in: bool,
}

impl Attached {
    /// A provider that is compiled into the runtime, by any spelling of its name.
    pub fn built_in(runtime: &'static Runtime, asked: &str) -> Result<Self> {
        let others = runtime.built_in().into_iter().filter(|name| name != CPU_PROVIDER);
        let mut all: Vec<_> = others.map(|name| Self { runtime, name, is_built_in: true }).collect();
        let answers = |it: &Self| it.names().iter().any(|name| name.eq_ignore_ascii_case(asked));
        match all.iter().position(answers) {
            Some(index) => Ok(all.swap_remove(index)),
            None => Err(Error::invalid(format!(
                "ONNX Runtime {} has no provider `{asked}` built in; it has {}\nSet WMK_ONNXRUNTIME to a build that \
                 has it, or give a plugin provider with --ep-library.",
                runtime.version(),
                runtime.built_in().join(", ")
            ))),
        }
    }

    /// Registers the plugin provider at `path`: its library, or a folder that holds it.
    pub fn from_library(runtime: &'static Runtime, path: &Path) -> Result<Self> {
        let library = library::find(path)?;
        // Some providers take the name that they are registered under for their own.
        let registered = match &*library::provider_in_name(&library) {
            "qnn" => QNN.to_owned(),
            "webgpu" => webgpu::PROVIDER.to_owned(),
            other => format!("{other}{SUFFIX}"),
        };
        offers::ask_for_emulator(&registered);
        let before = runtime.offering();
        runtime.register(&registered, &library)?;
        let own = runtime.offering().into_iter().find(|name| !before.contains(name));
        Ok(Self { runtime, name: own.unwrap_or(registered), is_built_in: false })
    }

    /// Its short name for `--ep`, and then its other spellings.
    pub fn names(&self) -> Vec<String> {
        let short = self.name.replace(SUFFIX, "").to_lowercase();
        let nickname = NICKNAMES.iter().find(|(name, _)| *name == short).map(|(_, nickname)| (*nickname).to_owned());
        [short, self.name.clone()].into_iter().chain(nickname).collect()
    }

    /// Its devices of these kinds, in their order, and why it has none of each other kind.
    pub fn devices(&self, kinds: &[DeviceKind]) -> DevicesFound {
        let mut found = DevicesFound::default();
        for &kind in kinds {
            match offers::find(self, kind) {
                Ok(offer) => found.devices.push(offer.device),
                Err(why) => _ = found.missing.insert(kind, why),
            }
        }
        // Vulkan also lists drivers that WebGPU won't take. A process can start it on one adapter only.
        if let Some(kind) = found.devices.first().and_then(|best| best.kind).filter(|_| self.name == webgpu::PROVIDER)
            && let Err(error) = self.check_starts(kind)
        {
            let name = found.devices.remove(0).name.unwrap_or_default();
            tracing::debug!("{error}");
            found.missing.insert(kind, format!("WebGPU doesn't take the driver of {name}; update it (Mesa 25 works)"));
        }
        found
    }

    fn check_starts(&self, kind: DeviceKind) -> Result<()> {
        let mut request = Open::default();
        request.device = kind;
        self.runtime.check_starts(&self.prepare(&request)?.0)
    }

    /// The setup for the request's device, and what is known of that device before a model is opened.
    fn prepare(&self, request: &Open) -> Result<(Setup, Device, Vec<Finding>)> {
        let offer = offers::find(self, request.device).map_err(Error::unavailable)?;
        let setup = match offer.listed_as {
            Some(kind) => Setup::registered(&self.name, kind),
            None => Setup::built_in(&self.name).with_unlisted_nodes(),
        };
        let (setup, findings) = offers::prepare(&self.name, setup, request)?;
        Ok((setup, offer.device, findings))
    }

    /// Whether the user must ask for its emulator by name, as for one that stands in wherever a driver is missing.
    pub fn hides_emulator(&self) -> bool {
        self.name == webgpu::PROVIDER && !webgpu::user_allows_software()
    }

    /// Opens the model for the wmk plugin called `plugin`. It fails if the provider takes no node.
    pub fn open(
        &self,
        request: &Open,
        plugin: &str,
        adjust: impl FnOnce(Setup) -> Setup,
    ) -> Result<(Box<dyn Session>, Opened)> {
        let (setup, device, findings) = self.prepare(request)?;
        let (session, mut opened) = OrtSession::open(self.runtime, request, adjust(setup))?;
        opened.device = device;
        opened.findings.extend(findings);
        // A provider with a kernel for each node claims them one by one, and those are no partitions.
        if let Some(placement) = &mut opened.placement
            && placement.partitions > Some(1)
            && placement.partitions.map(u64::from) == placement.accelerator_nodes
        {
            placement.partitions = None;
        }
        if self.name == webgpu::PROVIDER {
            webgpu::add_steps(&mut opened);
        }
        if request.profile {
            capture::write_note(&request.raw_dir, plugin, &self.name, &opened.device)?;
        }
        Ok((Box::new(session), opened))
    }
}
