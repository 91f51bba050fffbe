//! The binary surface, which never changes. `include/wmk_plugin.h` says the same in C.

use std::ffi::c_void;

use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;

/// The value of [`PluginTable::abi`].
pub const ABI_VERSION: u32 = 1;
/// The symbol of a plugin's [`EntryPoint`].
pub const ENTRY_SYMBOL: &str = "wmk_plugin_v1";
/// The symbol of a Rust plugin's [`LayoutPoint`].
pub const LAYOUT_SYMBOL: &str = "wmk_plugin_v1_layout";
/// The C header.
pub const C_HEADER: &str = include_str!("../include/wmk_plugin.h");

/// Returns the plugin's table, which lives as long as the process.
pub type EntryPoint = unsafe extern "C" fn() -> *const PluginTable;
/// Returns the layout of [`PluginTable`] that the plugin was compiled with.
pub type LayoutPoint = unsafe extern "C" fn() -> *const TypeLayout;

/// What a plugin offers.
#[derive(StableAbi)]
#[repr(C)]
pub struct PluginTable {
    /// [`ABI_VERSION`].
    pub abi: u32,
    /// Handles one JSON request, and answers through `host` before it returns. All calls come from one thread.
    pub call: Option<unsafe extern "C" fn(request: *const u8, length: usize, host: *const HostTable)>,
}

/// What a host offers during one call. Any thread may use it, but only one at a time. Bytes are borrowed until the
/// function returns, so neither side frees the other's memory.
#[derive(StableAbi)]
#[repr(C)]
pub struct HostTable {
    /// The first argument of both functions.
    #[sabi(unsafe_opaque_field)]
    pub context: *mut c_void,
    /// Takes one JSON message.
    #[sabi(unsafe_opaque_field)]
    pub send: unsafe extern "C" fn(context: *mut c_void, json: *const u8, length: usize),
    /// Takes `length` bytes of records of one kind.
    #[sabi(unsafe_opaque_field)]
    pub send_batch:
        unsafe extern "C" fn(context: *mut c_void, kind: u32, record_size: u32, records: *const u8, length: usize),
}

/// The layout of [`PluginTable`] in this build.
pub fn layout() -> &'static TypeLayout {
    PluginTable::LAYOUT
}

/// Makes the crate a plugin: exports the entry point for a type that implements [`Plugin`](crate::Plugin).
///
/// A panic becomes an error, so the crate must not be built with `panic = "abort"`.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        const _: () = {
            static TABLE: $crate::abi::PluginTable = $crate::serve::table::<$plugin>();

            #[unsafe(no_mangle)]
            extern "C" fn wmk_plugin_v1() -> *const $crate::abi::PluginTable {
                &TABLE
            }

            #[unsafe(no_mangle)]
            extern "C" fn wmk_plugin_v1_layout() -> *const ::std::ffi::c_void {
                ::std::ptr::from_ref($crate::abi::layout()).cast()
            }
        };
    };
}
