//! The options, variables and `xrt.ini` of a run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use wmk_plugin_api::{Error, Open, Result};

use super::hardware::Npu;

pub(super) const REPORT_FILE: &str = "vitisai_ep_report.json";
const PHOENIX_FIRMWARE: &str = "voe-4.0-win_amd64/xclbins/phoenix/4x4.xclbin";
/// The provider takes either spelling.
const CACHE_DIR_KEYS: [&str; 2] = ["cache_dir", "cacheDir"];

/// Switches XRT's timer on. The buffer, a multiple of 12 KB, holds 196,608 records: twelve times the default.
/// Versions differ in where they look for its size.
const XRT_INI: &str = "\
[Debug]
ml_timeline=true
ml_timeline_buffer_size=2304K

[ML_timeline_settings]
buffer_size=2304K
";

#[derive(Debug)]
pub(super) struct Plan {
    /// The user's options over the plugin's.
    pub options: BTreeMap<String, String>,
    pub variables: Vec<(&'static str, OsString)>,
    /// The file to write, and its content.
    pub xrt_ini: Option<(PathBuf, &'static str)>,
    /// The provider's cache, if it is this run's alone. The placement report appears below it.
    pub own_cache: Option<PathBuf>,
}

impl Plan {
    pub fn new(request: &Open, npu: Npu, sdk: &Path) -> Result<Self> {
        let mut options = request.options.clone();
        let mut variables = vec![("XLNX_ONNX_EP_REPORT_FILE", REPORT_FILE.into())];
        let xrt_ini = request.profile.then(|| (request.raw_dir.join("xrt.ini"), XRT_INI));
        variables.extend(xrt_ini.as_ref().map(|(path, _)| ("XRT_INI_PATH", path.into())));
        if request.profile {
            // Profiling instruments the compiled program, which must not end up in the user's cache.
            options.retain(|key, _| !CACHE_DIR_KEYS.contains(&&**key));
        }
        let has_cache = CACHE_DIR_KEYS.iter().any(|&key| options.contains_key(key));
        let own_cache = (!has_cache).then(|| request.work_dir.join("vitisai-cache"));

        // The report is written only where the cache is on disk.
        let mut defaults = vec![("enable_cache_file_io_in_mem", "0".to_owned())];
        defaults.extend(own_cache.as_ref().map(|cache| ("cache_dir", cache.display().to_string())));
        if request.profile {
            // Some versions take only the lower-case word for a switch, and not `1`.
            defaults.extend([("ai_analyzer_profiling", "true".to_owned()), ("vitisai_profiling", "1".to_owned())]);
        }
        if npu == Npu::Phoenix {
            defaults.push(("target", "X1".to_owned()));
            if !options.contains_key("xclbin") {
                defaults.push(("xclbin", phoenix_firmware(sdk)?.display().to_string()));
            }
        }
        for (key, value) in defaults {
            options.entry(key.to_owned()).or_insert(value);
        }
        Ok(Self { options, variables, xrt_ini, own_cache })
    }
}

fn phoenix_firmware(sdk: &Path) -> Result<PathBuf> {
    // The user may have named a folder inside the SDK.
    let found = sdk.ancestors().take(3).map(|folder| folder.join(PHOENIX_FIRMWARE)).find(|path| path.is_file());
    found.ok_or_else(|| {
        Error::unavailable(format!(
            "this NPU needs {PHOENIX_FIRMWARE}, which is not in {}; repair the Ryzen AI SDK, or give the file with \
             `--ep-options xclbin=PATH`",
            sdk.display()
        ))
    })
}
