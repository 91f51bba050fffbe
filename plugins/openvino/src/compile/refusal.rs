//! From a failed compile to its cause: a refusal if the model is at fault, and otherwise an error.

use wmk_plugin_api::{Compile, Error, FallbackCause, Refusal, Result};

use super::log::Log;
use crate::runtime::ModelFile;

/// Level Zero, the NPU's driver interface, describes an input or output with at most five dimensions. Inner tensors
/// may have more.
const MAX_PORT_RANK: usize = 5;
/// The compiler may print a whole operation with its constants. Its first lines say what is wrong.
const MAX_REASON_CHARS: usize = 400;
/// What comes before the compiler's own words in OpenVINO's error.
const COMPILER_SAYS: &str = "Compiler returned msg:";
const UNCONVERTED: &str = "No conversion rule found for operations:";

/// Whether OpenVINO could parse the model, but has no translation for some of its operators.
pub fn is_unconverted(error: &str) -> bool {
    error.contains(UNCONVERTED) || error.contains("Conversion is failed for")
}

pub fn cannot_load(cause: &str) -> Error {
    Error::unavailable(format!(
        "OpenVINO cannot load its NPU compiler: {cause}\nUnset WMK_OPENVINO and INTEL_OPENVINO_DIR to use the pinned \
         runtime."
    ))
}

pub fn explain(error: &str, log: &Log, request: &Compile, file: &ModelFile) -> Result<Refusal> {
    if is_unconverted(error) {
        return Ok(unconverted(error, file));
    }
    let said = error.rsplit_once(COMPILER_SAYS).map_or(error, |(_, said)| said).trim();
    if said.contains("Failed to load compiler library") || said.contains("Cannot load library") {
        return Err(cannot_load(said));
    }
    if said.contains("Unknown value for platform") || said.contains("Unsupported platform") {
        return Err(Error::unavailable(format!(
            "this OpenVINO's NPU compiler doesn't know {}: {said}\nUse a later OpenVINO, such as the pinned one.",
            request.target
        )));
    }
    if said.contains("Failed to parse") {
        let detail = log.option_warnings.first().map_or(said, String::as_str);
        return Err(Error::invalid(format!(
            "the NPU compiler refuses an option: {detail}\nCorrect it, or leave it out."
        )));
    }
    // Its word for a layout that it has no name for.
    if said.contains("Failed to find BLOCKED") {
        let input = request.inputs.iter().find(|input| input.shape.len() > MAX_PORT_RANK);
        let which = input
            .map_or("an output has more".to_owned(), |input| format!("`{}` has {}", input.name, input.shape.len()));
        let reason =
            format!("the NPU's inputs and outputs have at most {MAX_PORT_RANK} dimensions, and {which} ({said})");
        return Ok(Refusal::new(reason, FallbackCause::Unsupported));
    }
    let reason = match log.errors.first() {
        Some(logged) if said.is_empty() || said.starts_with("Compilation failed") => logged.clone(),
        Some(logged) if !logged.contains(said) => format!("{}: {logged}", said.trim_end_matches('.')),
        _ => said.to_owned(),
    };
    let is_dynamic = reason.to_ascii_lowercase().contains("upper bound");
    let cause = if is_dynamic { FallbackCause::DynamicShape } else { FallbackCause::Unsupported };
    Ok(Refusal::new(shortened(&reason), cause))
}

/// OpenVINO lists the types as `Det-17, acme.Foo`, and no node.
fn unconverted(error: &str, file: &ModelFile) -> Refusal {
    let cause = error.lines().next().unwrap_or_default();
    // What comes before holds the model's path.
    let cause = &cause
        [["Conversion is failed for", UNCONVERTED].iter().filter_map(|start| cause.find(start)).min().unwrap_or(0)..];
    let mut refusal = Refusal::new(shortened(cause), FallbackCause::Unsupported);
    let listed = cause.split_once(UNCONVERTED).map_or("", |(_, types)| types);
    let types: Vec<_> =
        listed.split([',', ' ']).filter_map(|name| name.split('-').next()?.rsplit('.').next()).collect();
    let nodes = file.onnx.iter().flat_map(|onnx| &onnx.graph.nodes).filter(|node| types.contains(&&*node.op_type));
    let name =
        |node: &wmk_onnx::Node| Some(&node.name).filter(|name| !name.is_empty()).or(node.outputs.first()).cloned();
    refusal.nodes = nodes.filter_map(name).collect();
    refusal
}

fn shortened(reason: &str) -> String {
    match reason.char_indices().nth(MAX_REASON_CHARS) {
        Some((end, _)) => format!("{}...", &reason[..end]),
        None => reason.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use wmk_onnx::{Builder, dims};
    use wmk_plugin_api::{ElementType, ErrorKind, Tensor};

    use super::*;

    /// The messages are those of the compiler in OpenVINO 2026.4.1.
    fn explained(said: &str, printed: &[&str], request: &Compile) -> Result<Refusal> {
        let mut log = Log::default();
        printed.iter().for_each(|line| log.add(line));
        let error = format!("Compilation failed. result: 0x78000004 - [NPU_VCL] Compiler returned msg: {said}");
        explain(&error, &log, request, &ModelFile::new(&request.model))
    }

    #[test]
    fn the_log_gives_the_cause_that_the_error_lacks() {
        let printed = [
            "[WARNING] 10:00:00.100 [inference-execution-analysis]   Task a has duration 0 ns.",
            "[ERROR] 10:00:00.200 [vpux-compiler] Failed Pass Tiling on Operation loc(unknown)",
            "[ERROR] 10:00:00.200 [vpux-compiler] Tiling Pass failed : too many tiles [2] for 1",
        ];
        let refusal = explained("Compilation failed", &printed, &Compile::default()).unwrap();
        assert_eq!(refusal, Refusal::new("Tiling Pass failed : too many tiles [2] for 1", FallbackCause::Unsupported));
    }

    #[test]
    fn a_missing_bound_is_a_dynamic_shape() {
        let printed =
            ["[ERROR] 10:00:00.200 [IE::FrontEnd::importNetwork]   Upper bounds are not specified for node 'y'"];
        let refusal = explained("Missing upper bound for one or more nodes.", &printed, &Compile::default()).unwrap();
        assert!(refusal.cause == FallbackCause::DynamicShape && refusal.reason.ends_with("node 'y'"), "{refusal:?}");
    }

    #[test]
    fn an_input_of_too_high_a_rank_is_named() {
        let mut request = Compile::default();
        request.inputs.push(Tensor::new("video", ElementType::F32, vec![2; 6], "".into()));
        assert!(explained("Failed to find BLOCKED for 0", &[], &request).unwrap().reason.contains("`video` has 6"));
    }

    #[test]
    fn a_bad_option_or_a_broken_compiler_is_no_fault_of_the_model() {
        let printed = ["[WARNING] 10:00:00.100 [options-parser] Unsupported compilation option 'foo=1'"];
        let error = explained("Failed to parse COMPILATION_MODE_PARAMS", &printed, &Compile::default()).unwrap_err();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains("foo=1"), "{error}");
        for said in ["Failed to load compiler library: no", "Unknown value for platform: 5010"] {
            assert_eq!(explained(said, &[], &Compile::default()).unwrap_err().kind, ErrorKind::Unavailable);
        }
    }

    #[test]
    fn nodes_that_openvino_cannot_convert_are_found_by_their_type_and_no_path_is_kept() {
        let mut net = Builder::new("net");
        let x = net.input("x", wmk_onnx::ElementType::F32, dims![4, 4]);
        let x = net.node("Relu", "relu", &[&x]);
        net.node("Det", "determinant", &[&x]);
        let folder = tempfile::tempdir().unwrap();
        net.save(folder.path().join("net.onnx")).unwrap();
        let error = format!("OpenVINO cannot read /home/me/net.onnx: -- {UNCONVERTED} Det-17, acme.Foo\nReplace them.");
        let refusal = unconverted(&error, &ModelFile::new(&folder.path().join("net.onnx")));
        assert_eq!(refusal.reason, format!("{UNCONVERTED} Det-17, acme.Foo"));
        assert_eq!(refusal.nodes, ["determinant"]);
    }
}
