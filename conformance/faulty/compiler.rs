//! The faults of compiling and inspecting models. The compiler is a stand-in, which takes every node.

use wmk_plugin_api::*;

use crate::fault;
use crate::plugin::MAGIC;

pub fn targets() -> TargetsFound {
    let mut found = TargetsFound::default();
    found.available.push("faulty-1".to_owned());
    if !fault("unexplained-target") {
        found.missing.insert("faulty-2".to_owned(), "it has no compiler".to_owned());
    }
    found
}

pub fn compile(request: &Compile) -> Result<Compiled> {
    if request.target != "faulty-1" && !fault("compiles-any-target") {
        return Err(Error::invalid("there is no such target"));
    }
    let schedule = request.raw_dir.join("schedule.log");
    std::fs::write(&schedule, format!("{MAGIC}model=5000\nend\n")).map_err(|error| Error::io(&schedule, &error))?;
    let mut compiled = Compiled::default();
    compiled.device = Device::new(DeviceKind::Npu, None);
    compiled.placement = (!fault("no-placement")).then(Placement::default);
    compiled.has_schedule = true;
    compiled.kept_files.extend(request.keep_as.iter().map(|stem| format!("{stem}.bin")));
    for name in compiled.kept_files.iter().filter(|_| !fault("keeps-nothing")) {
        std::fs::write(request.raw_dir.join(name), "a stand-in")
            .map_err(|error| Error::io(&request.raw_dir, &error))?;
    }
    Ok(compiled)
}

/// A model of its own is the line `faulty model`, then the name of each input on a line.
pub fn inspect(request: &Inspect) -> Result<Inspected> {
    let text = std::fs::read_to_string(&request.model).unwrap_or_default();
    let names = text.strip_prefix("faulty model\n").or(fault("inspects-garbage").then_some("x"));
    let mut inspected = Inspected::default();
    for name in names.ok_or_else(|| Error::invalid("the file is no model"))?.lines() {
        let mut input = ModelInput::default();
        input.name = if fault("nameless-input") { String::new() } else { name.to_owned() };
        inspected.inputs.push(input);
    }
    Ok(inspected)
}
