//! Loads a plugin's or a vendor's library. Only a worker process does this.
#![allow(unsafe_code)]

use std::error::Error;
use std::path::Path;

pub use libloading::Library;

/// Loads a library for good, since vendors' threads may outlive any call. The error is the system loader's reason.
pub fn load(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: loading runs the library's initialisers, which is what the user chose it for.
    #[cfg(not(windows))]
    let loaded = unsafe { Library::new(path) };
    #[cfg(windows)]
    let loaded = {
        use libloading::os::windows::{self, LOAD_WITH_ALTERED_SEARCH_PATH};
        // SAFETY: as above. The flag makes Windows look for dependencies beside the library, not the executable.
        unsafe { windows::Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Library::from)
    };
    let library = loaded.map_err(|error| error.source().unwrap_or(&error).to_string())?;
    Ok(Box::leak(Box::new(library)))
}
