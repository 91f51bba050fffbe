//! Whether the plugin lists the inputs of a model in the vendor's own format.
//!
//! The suite can't generate such a model, so a sound one is checked only where the user gives it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use wmk_plugin_api::{Devices, Inspect, Inspected, Manifest, Request};

use crate::Answer;
use crate::bench::{Bench, Verdict, require};
use crate::check::Check;
use crate::suite::captures::about;
use crate::suite::damage::{noise, refused};

pub fn check(bench: &mut Bench, manifest: &Manifest, machine: &Devices, models: &[PathBuf]) -> io::Result<()> {
    let folder = bench.folder("model")?;
    for format in &manifest.model_formats {
        let [missing, garbage] = ["missing", "garbage"].map(|stem| folder.join(format!("{stem}.{}", format.extension)));
        std::fs::write(&garbage, noise(4096))?;
        for model in [missing, garbage] {
            if let Err(detail) = inspect(bench, machine, &model).and_then(|answer| refused(&answer)) {
                bench.record::<()>(Check::Inspect, Err(about(&model)(detail)));
            }
        }
    }
    for model in models {
        let verdict = inspect(bench, machine, &std::path::absolute(model)?).and_then(|answer| lists_inputs(&answer));
        bench.record(Check::Inspect, verdict.map_err(about(model)));
    }
    bench.skip_one(Check::Inspect, "damaged models are refused; to check a sound one, give --model");
    Ok(())
}

fn inspect(bench: &mut Bench, machine: &Devices, model: &Path) -> Verdict<Answer> {
    let request = Inspect::new(model.to_owned(), machine.runtimes.clone());
    bench.call_with_runtime(Request::Inspect(request), &[])
}

fn lists_inputs(answer: &Answer) -> Verdict {
    let inputs = answer.reply::<Inspected>()?.inputs;
    require(!inputs.is_empty(), || "no input is listed".to_owned())?;
    let mut names = BTreeSet::new();
    inputs.iter().try_for_each(|input| {
        let is_usable = !input.name.is_empty() && names.insert(&input.name) && input.element_type.size().is_some();
        require(is_usable, || format!("an input needs a name of its own and a known type: {input:?}"))
    })
}
