//! Building a plugin's sample captures into it.

/// The value of [`Plugin::SAMPLES`](wmk_plugin_api::Plugin::SAMPLES), from files in the crate's `samples` folder.
///
/// Each entry is a file's path within that folder, or `"path to write it to" => "path within the folder"`:
///
/// ```text
/// const SAMPLES: &[(&str, &[u8])] = samples!["rank/kernels.csv", "console/output.txt" => "count.txt"];
/// ```
#[macro_export]
macro_rules! samples {
    (@bytes $name:literal) => { $crate::samples!(@bytes $name $name) };
    (@bytes $name:literal $file:literal) => { include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/", $file)) };
    ($($name:literal $(=> $file:literal)?),* $(,)?) => { &[$(($name, $crate::samples!(@bytes $name $($file)?))),*] };
}
