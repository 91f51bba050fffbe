//! Whether a session takes new inputs for each run, writes outputs in place, and keeps tensors on its device.

use std::io;

use wmk_onnx::{Builder, dims};
use wmk_plugin_api::{ElementType, Open, Run};

use super::session::{self, Session, are_alike, logits, write_image, write_tensor};
use super::timing;
use crate::bench::{Bench, Verdict, require};

/// Runs the image of `open`, then another, then the first again.
pub fn per_run(bench: &mut Bench, open: &Open) -> io::Result<Verdict> {
    let other = write_image(&bench.folder("inputs")?, |index| (index % 5) as f32 * -2.0)?;
    let mut runs = Vec::new();
    for inputs in [None, Some(vec![other]), Some(open.inputs.clone())] {
        let mut run = Run::default();
        run.inputs = inputs;
        run.outputs_dir = Some(bench.folder("outputs")?);
        runs.push(run);
    }
    Ok(session::run(bench, open, runs)?.and_then(|session| {
        let outputs = session.runs.iter().map(|(ran, _)| logits(&ran.outputs)).collect::<Verdict<Vec<_>>>()?;
        require(outputs[0] != outputs[1], || "a run with new `inputs` gave the output of the old ones".to_owned())?;
        require(are_alike(&outputs[0], &outputs[2]), || "the first inputs, given again, gave another output".to_owned())
    }))
}

/// Runs a model with an open length at 3, and then at 5.
pub fn varying_shapes(bench: &mut Bench, open: &Open) -> io::Result<Verdict> {
    let mut open = open.clone();
    let mut net = Builder::new("any length");
    let x = net.input("x", wmk_onnx::ElementType::F32, dims![1, "length"]);
    let y = net.node("Relu", "/Relu", &[&x]);
    net.output(&y, wmk_onnx::ElementType::F32, dims![1, "length"]);
    open.model = bench.folder("model")?.join("any_length.onnx");
    net.save(&open.model)?;
    open.inputs = vec![write_tensor(&bench.folder("inputs")?, &x, &[1, 3], |_| 1.0)?];
    open.dims.insert("length".to_owned(), 3);
    open.varying_shapes = true;
    let mut longer = Run::default();
    longer.inputs = Some(vec![write_tensor(&bench.folder("inputs")?, &x, &[1, 5], |_| 1.0)?]);
    Ok(session::run(bench, &open, vec![Run::default(), longer])?.and_then(|session| {
        let shapes: Vec<_> = session.outputs.iter().map(|output| &output.shape[..]).collect();
        require(shapes == [[1, 5]], || format!("an input of shape [1, 5] gave outputs of the shapes {shapes:?}"))
    }))
}

/// One plain run, then the usual ones on the device. `plain` is a session without those.
pub fn on_device(bench: &mut Bench, open: &Open, plain: &Session) -> io::Result<Verdict> {
    let mut runs = session::usual_runs();
    runs.iter_mut().for_each(|run| run.on_device = true);
    runs.insert(0, Run::default());
    Ok(session::run(bench, open, runs)?.and_then(|mut session| {
        session.runs.remove(0);
        timing::clock(&session)?;
        let is_kept = are_alike(&logits(&plain.outputs)?, &logits(&session.outputs)?);
        require(is_kept, || "after runs on the device, the output is not that of the last plain run".to_owned())
    }))
}

const STATE_SHAPE: [u64; 4] = [1, 4, 8, 8];

/// Runs `present = past + step` three times, with `past` at 1 and `step` at 2. In place, that counts 3, 5, 7.
pub fn shared_buffers(bench: &mut Bench, open: &Open) -> io::Result<Verdict> {
    let (mut open, folder) = (open.clone(), bench.folder("model")?);
    let mut net = Builder::new("counter");
    let [past, step] = ["past", "step"].map(|name| net.input(name, wmk_onnx::ElementType::F32, dims![1, 4, 8, 8]));
    let present = net.node("Add", "/state/Add", &[&past, &step]);
    net.output(&present, wmk_onnx::ElementType::F32, dims![1, 4, 8, 8]);
    open.model = folder.join("counter.onnx");
    net.save(&open.model)?;
    open.inputs = vec![
        write_tensor(&folder, &past, &STATE_SHAPE, |_| 1.0)?,
        write_tensor(&folder, &step, &STATE_SHAPE, |_| 2.0)?,
    ];
    open.shared_buffers.insert(present, past);
    Ok(session::run(bench, &open, vec![Run::default(); 3])?.and_then(|session| has_counted(&session)))
}

fn has_counted(session: &Session) -> Verdict {
    let wrong = || format!("the model has one output, of shape {STATE_SHAPE:?}; `finish` wrote {:?}", session.outputs);
    let [present] = &session.outputs[..] else { return Err(wrong()) };
    require(present.shape == STATE_SHAPE && present.element_type == ElementType::F32, wrong)?;
    let bytes = std::fs::read(&present.path).map_err(|_| wrong())?;
    let count = f32::from_le_bytes(*bytes.first_chunk().ok_or_else(wrong)?);
    require((count - 7.0).abs() < 0.5, || format!("adding 2 to 1 in place, three times over, gave {count} and not 7"))
}
