//! Takes every step that the plugin gives: the real compiler must then take the whole model, and the CPU must agree.

use tempfile::TempDir;
use wmk_ort_session::{OrtSession, Runtime, Setup};
use wmk_plugin_api::{Compiled, DeviceKind, ElementType, Fallback, FallbackCause, Run, Session, Tensor};
use wmk_plugin_qnn::Qnn;

use crate::notation::{self, Written};
use crate::requests::{self, read_floats};
use crate::{compile_bytes, take_turn};

const TOLERANCE: f32 = 1e-3;

struct Case {
    title: &'static str,
    lines: Vec<&'static str>,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        include_str!("steps.txt").split("\n== ").skip(1).map(|text| {
            let mut lines = text.lines().filter(|line| !line.is_empty());
            Self { title: lines.next().unwrap(), lines: lines.collect() }
        })
    }

    fn notes(&self, key: &'static str) -> impl Iterator<Item = &'static str> {
        self.lines.iter().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    /// The model of the common lines, and of those that start with `mark`.
    fn model(&self, mark: &str) -> Written {
        let lines = self.lines.iter().filter_map(|line| line.strip_prefix(mark).or(line.strip_prefix("  ")));
        notation::model(&Vec::from_iter(lines))
    }

    fn compile(&self, model: &Written) -> Compiled {
        compile_bytes(&model.bytes, self.notes("target").next().unwrap_or("snapdragon-x-elite"), &[])
    }

    fn check(&self) -> Result<(), String> {
        let before = self.model("- ");
        let faults = faults(self.compile(&before));
        let steps: String = faults.iter().filter_map(|fault| fault.step.as_deref()).collect();
        let refused = faults.iter().find_map(|fault| fault.refused_type).map(|it| format!("{it:?}"));
        let says_all = self.notes("step").all(|part| steps.contains(part));
        let expects_step = self.notes("step").next().is_some();
        let is_right = says_all && expects_step != steps.is_empty() && refused.as_deref() == self.notes("type").next();
        if faults.is_empty() || !is_right {
            return Err(format!("before: {faults:?}"));
        }
        if !expects_step {
            return Ok(());
        }
        let after = self.model("+ ");
        let compiled = self.compile(&after);
        let is_taken = compiled.refusal.is_none() && compiled.placement.as_ref().unwrap().partitions == Some(1);
        if !is_taken || !self::faults(compiled.clone()).is_empty() {
            return Err(format!("after: {:?} {:?}", compiled.refusal, self::faults(compiled.clone())));
        }
        if self.notes("differs").next().is_some() {
            return Ok(());
        }
        let (expected, found) = (first_output(&before)?, first_output(&after)?);
        let is_close = expected.iter().zip(&found).all(|(expected, found)| (expected - found).abs() <= TOLERANCE);
        (expected.len() == found.len() && is_close).then_some(()).ok_or(format!("{expected:?} became {found:?}"))
    }
}

fn faults(compiled: Compiled) -> Vec<Fallback> {
    let fallbacks = compiled.placement.unwrap().fallbacks.into_iter();
    fallbacks.filter(|fallback| fallback.cause != FallbackCause::Boundary).collect()
}

/// What the CPU computes, as floats.
fn first_output(model: &Written) -> Result<Vec<f32>, String> {
    let _turn = take_turn();
    let folder = TempDir::new().unwrap();
    let write = |data: &notation::Data| {
        let path = folder.path().join(&data.name);
        std::fs::write(&path, &data.bytes).unwrap();
        let word = data.element.to_string().replace("float", "f").replace("uint", "u").replace("int", "i");
        Tensor::new(&data.name, serde_json::from_value(word.into()).unwrap(), data.dims.clone(), path)
    };
    let request = requests::open::<Qnn>(&folder, DeviceKind::Cpu, model.inputs.iter().map(write).collect());
    std::fs::write(&request.model, &model.bytes).unwrap();
    let runtime = Runtime::load(&request.runtimes["onnxruntime"]).unwrap();
    let (mut session, _) = OrtSession::open(runtime, &request, Setup::cpu()).map_err(|error| error.message)?;
    session.run(&Run::default()).map_err(|error| error.message)?;
    let output = session.write_outputs(&request.work_dir).unwrap().remove(0);
    if output.element_type == ElementType::F32 {
        return Ok(read_floats(&output));
    }
    // The cases' integers are small, so the lowest byte holds each.
    let bytes = std::fs::read(&output.path).unwrap();
    Ok(bytes.iter().step_by(output.element_type.size().unwrap()).map(|byte| byte.cast_signed().into()).collect())
}

#[test]
fn each_step_follows_from_the_node_and_makes_the_model_whole_with_the_same_answer() {
    let check = |case: Case| case.check().err().map(|why| format!("{}: {why}", case.title));
    let failures: Vec<String> = Case::all().filter_map(check).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
