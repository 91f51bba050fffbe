//! Has the C compiler compare the header with the Rust types.

use std::fmt::Write;
use std::mem::offset_of;
use std::process::Command;

use wmk_plugin_api::abi::{ABI_VERSION, C_HEADER, HostTable, PluginTable};
use wmk_plugin_api::*;

macro_rules! layout {
    ($rust:ty => $c:literal: $($field:ident),*) => {
        vec![
            (format!("sizeof({})", $c), size_of::<$rust>() as i64),
            (format!("_Alignof({})", $c), align_of::<$rust>() as i64),
            $((format!("offsetof({}, {})", $c, stringify!($field)), offset_of!($rust, $field) as i64),)*
        ]
    };
}

fn compiles(facts: &[(String, i64)]) -> Result<(), String> {
    let mut source = C_HEADER.to_owned();
    for (expression, value) in facts {
        writeln!(source, "_Static_assert(({expression}) == {value}LL, \"{expression}\");").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("layout.c");
    std::fs::write(&file, source).unwrap();
    let compiler = std::env::var_os("CC").unwrap_or("cc".into());
    let output = Command::new(compiler).args(["-std=c11", "-fsyntax-only"]).arg(file).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

/// An attribute's kind is private, so it is found in the record's bytes.
fn words(value: Value) -> [u32; 6] {
    bytemuck::cast(Attribute::new(SpanId(7), StringId(8), value))
}

#[test]
fn the_c_header_has_the_layouts_and_constants_of_the_rust_types() {
    let kind_at = words(Value::Float(0.0)).iter().position(|&word| word == 3).unwrap();
    let constants = [
        ("WMK_ABI_VERSION", ABI_VERSION.into()),
        ("WMK_NONE", NONE.into()),
        ("WMK_UNKNOWN", Sample::UNKNOWN),
        ("WMK_MAX_DURATION", MAX_DURATION),
        ("WMK_OPERATOR(5)", bytemuck::cast::<_, u32>(Subject::operator(5)).into()),
        ("WMK_SCOPE(5)", bytemuck::cast::<_, u32>(Subject::scope(5)).into()),
        ("WMK_SPAN_ECHO", Span::ECHO.into()),
        ("WMK_SPANS", Span::KIND.into()),
        ("WMK_SAMPLES", Sample::KIND.into()),
        ("WMK_FLOWS", Flow::KIND.into()),
        ("WMK_ATTRIBUTES", Attribute::KIND.into()),
        ("WMK_COUNTER_SAMPLES", CounterSample::KIND.into()),
        ("WMK_TEXT", words(Value::Text(StringId(9)))[kind_at].into()),
        ("WMK_SIGNED", words(Value::Signed(9))[kind_at].into()),
        ("WMK_UNSIGNED", words(Value::Unsigned(9))[kind_at].into()),
        ("WMK_FLOAT", words(Value::Float(9.0))[kind_at].into()),
        ("offsetof(wmk_attribute, kind)", 4 * kind_at as i64),
        ("offsetof(wmk_attribute, value)", 0),
    ];
    assert_eq!(words(Value::Unsigned(u64::MAX))[..2], [u32::MAX; 2]);
    let facts = [
        layout!(PluginTable => "wmk_plugin": abi, call),
        layout!(HostTable => "wmk_host": context, send, send_batch),
        layout!(Span => "wmk_span": start, duration, id, parent, track, subject, run, flags),
        layout!(Sample => "wmk_sample": time_ns, cycles, subject, run),
        layout!(Flow => "wmk_flow": from, to),
        layout!(Attribute => "wmk_attribute": span, key),
        layout!(CounterSample => "wmk_counter_sample": time, value, track),
        constants.map(|(name, value)| (name.to_owned(), value)).to_vec(),
    ];
    compiles(&facts.concat()).unwrap();
}

#[test]
fn a_difference_is_noticed() {
    assert!(compiles(&[("sizeof(wmk_flow)".to_owned(), 9)]).unwrap_err().contains("sizeof(wmk_flow)"));
}
