//! The provider's options for a run, and where it keeps the compiled model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_ort_session::{KnownOptions, Values};
use wmk_plugin_api::{Error, Open, Result};

use super::hardware::Npu;

pub(super) const REPORT_FILE: &str = "vitisai_ep_report.json";
pub(super) const XRT_INI_FILE: &str = "xrt.ini";
const PHOENIX_OVERLAY: &str = "voe-4.0-win_amd64/xclbins/phoenix/4x4.xclbin";
const STRIX_OVERLAY: &str = "voe-4.0-win_amd64/xclbins/strix/AMD_AIE2P_4x4_Overlay.xclbin";
const ANALYZER: &str = "ai_analyzer_profiling";
/// The provider takes either spelling.
const CACHE_DIR_KEYS: [&str; 2] = ["cache_dir", "cacheDir"];
const CACHE_KEY_KEYS: [&str; 2] = ["cache_key", "cacheKey"];

/// Switches XRT's timer on. The buffer, a multiple of 12 KB, holds 196,608 records: twelve times the default.
/// Versions differ in where they look for its size.
pub(super) const XRT_INI: &str = "\
[Debug]
ml_timeline=true
ml_timeline_buffer_size=2304K

[ML_timeline_settings]
buffer_size=2304K
";

/// From the documentation of SDK 1.8.
pub(super) const KNOWN_OPTIONS: KnownOptions = KnownOptions {
    owner: "The VitisAI provider",
    is_partial: true,
    keys: &[
        (ANALYZER, Values::Any),
        ("ai_analyzer_visualization", Values::Any),
        ("cacheDir", Values::Any),
        ("cacheKey", Values::Any),
        ("cache_dir", Values::Any),
        ("cache_key", Values::Any),
        ("config_file", Values::Any),
        ("enable_cache_file_io_in_mem", Values::Any),
        ("encryptionKey", Values::Any),
        ("encryption_key", Values::Any),
        ("log_level", Values::Any),
        ("opt_level", Values::OneOf(&["0", "1", "2", "3", "65536"])),
        ("target", Values::Any),
        ("vitisai_profiling", Values::Any),
        ("xclbin", Values::Any),
    ],
};

/// What decides the options, beside the request.
#[derive(Clone, Copy)]
pub(super) struct Circumstances<'a> {
    pub npu: Npu,
    pub sdk: &'a Path,
    pub runtime_version: &'a str,
    /// The provider compiles any other model for BF16.
    pub is_quantised: bool,
}

#[derive(Debug)]
pub(super) struct Plan {
    /// The user's options over the plugin's.
    pub options: BTreeMap<String, String>,
    /// The provider's cache, below which it writes its placement report.
    pub cache: PathBuf,
    /// The cache is wmk's, and so holds no other model.
    pub is_own_cache: bool,
    /// The provider compiles timers into the program, and never takes that from its cache.
    pub is_instrumented: bool,
}

impl Plan {
    pub fn new(request: &Open, circumstances: Circumstances) -> Result<Self> {
        let Circumstances { npu, sdk, runtime_version, is_quantised } = circumstances;
        let mut options = request.options.clone();
        // The report is written only where the cache is on disk.
        let mut defaults = vec![("enable_cache_file_io_in_mem", "0".to_owned())];
        // SDK 1.5 is the one with this runtime. From 1.6 on, `xclbin` must be unset on Strix and Krackan.
        let is_sdk_1_5 = runtime_version.starts_with("1.22.");
        let overlay = match npu {
            Npu::Phoenix => Some(PHOENIX_OVERLAY),
            Npu::Strix | Npu::Krackan if is_sdk_1_5 && is_quantised => Some(STRIX_OVERLAY),
            _ => None,
        };
        if let Some(overlay) = overlay.filter(|_| !options.contains_key("xclbin")) {
            defaults.push(("xclbin", find_overlay(sdk, overlay)?.display().to_string()));
        }
        defaults.extend((npu == Npu::Phoenix).then(|| ("target", "X1".to_owned())));

        if request.profile {
            defaults.push(("vitisai_profiling", "1".to_owned()));
            // The timers cost a second compile, and only the first INT8 compiler's can be read.
            let is_x1 = overlay.is_some() || options.get("target").is_some_and(|target| target == "X1");
            // Some versions take only the lower-case word for a switch, and not `1`.
            defaults.extend((is_x1 && is_quantised).then(|| (ANALYZER, "true".to_owned())));
        } else {
            options.retain(|key, _| key != ANALYZER && key != "vitisai_profiling");
        }
        for (key, value) in defaults {
            options.entry(key.to_owned()).or_insert(value);
        }

        let is_instrumented = options.get(ANALYZER).is_some_and(|on| !["0", "false"].contains(&&*on.to_lowercase()));
        let users_cache = CACHE_DIR_KEYS.map(|key| options.remove(key)).into_iter().flatten().next();
        // An instrumented program must not end up where a run without profiling would load it.
        let users_cache = users_cache.filter(|_| !is_instrumented).map(PathBuf::from);
        let lasting = request.cache_dir.as_ref().filter(|_| !is_instrumented);
        let is_own_cache = users_cache.is_none();
        let cache = users_cache.unwrap_or_else(|| lasting.unwrap_or(&request.work_dir).join("vitisai-cache"));
        options.insert("cache_dir".to_owned(), cache.display().to_string());
        Ok(Self { options, cache, is_own_cache, is_instrumented })
    }

    /// The provider's placement reports that may be this model's. Each lies in a folder named after its model.
    pub fn reports(&self) -> Vec<PathBuf> {
        let folders = match CACHE_KEY_KEYS.iter().find_map(|&key| self.options.get(key)) {
            Some(key) => vec![self.cache.join(key)],
            None => self.cache.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
        };
        let folders = folders.into_iter().chain([self.cache.clone()]);
        folders.map(|folder| folder.join(REPORT_FILE)).filter(|path| path.is_file()).collect()
    }
}

fn find_overlay(sdk: &Path, overlay: &str) -> Result<PathBuf> {
    // The user may have named a folder inside the SDK.
    let found = sdk.ancestors().take(3).map(|folder| folder.join(overlay)).find(|path| path.is_file());
    found.ok_or_else(|| {
        Error::unavailable(format!(
            "this NPU needs {overlay}, which is not in {}\nRepair the Ryzen AI SDK, or give the file with \
             `--ep-options xclbin=PATH`.",
            sdk.display()
        ))
    })
}
