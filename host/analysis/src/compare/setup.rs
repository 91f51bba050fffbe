//! What differs in how two sides were measured.

use super::Subject;
use crate::report::Difference;

type Settings = Vec<(String, String)>;

/// A group of settings is compared only if both sides record it: a capture doesn't lack the options that it doesn't state.
pub fn differences(sides: [Subject; 2]) -> Vec<Difference> {
    let groups: [fn(Subject) -> Option<Settings>; 6] = [model, inputs, element_types, device, session, machine];
    let mut found = Vec::new();
    for (before, after) in groups.into_iter().filter_map(|group| group(sides[0]).zip(group(sides[1]))) {
        let value = |side: &Settings, name: &str| side.iter().find(|(key, _)| key == name).map(|(_, it)| it.clone());
        let new = after.iter().filter(|(name, _)| value(&before, name).is_none());
        let compared = before.iter().chain(new).map(|(name, _)| Difference {
            name: name.clone(),
            before: value(&before, name),
            after: value(&after, name),
        });
        found.extend(compared.filter(|difference| difference.before != difference.after));
    }
    found
}

fn known<const N: usize>(settings: [(&str, Option<String>); N]) -> Settings {
    settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn model(side: Subject) -> Option<Settings> {
    let model = side.model()?;
    Some(known([
        ("model", Some(model.name.clone())),
        ("model SHA-256", Some(model.sha256.chars().take(12).collect())),
        ("revision", model.revision.clone()),
        ("nodes", Some(crate::units::exact(model.nodes))),
        ("multiply-accumulates", model.macs.map(crate::units::exact)),
    ]))
}

fn inputs(side: Subject) -> Option<Settings> {
    let inputs = side.model().map(|model| &model.inputs).filter(|inputs| !inputs.is_empty())?;
    let described = |input: &crate::report::Input| {
        let dims: Vec<_> = input.shape.iter().map(u64::to_string).collect();
        let element = format!("{:?}", input.element_type).to_lowercase();
        (format!("input {}", input.name), format!("{element}[{}]", dims.join("×")))
    };
    Some(inputs.iter().map(described).collect())
}

/// Shows a quantised model for what it is, where the session's precision is only "as in the model".
fn element_types(side: Subject) -> Option<Settings> {
    let one_spelling = |name| if name == "float" { "float32" } else { name };
    let tensors = side.profile.operators.iter().flat_map(|operator| operator.inputs.iter().chain(&operator.outputs));
    let types: std::collections::BTreeSet<_> =
        tensors.filter_map(|tensor| tensor.element_type.as_deref()).map(one_spelling).collect();
    (!types.is_empty()).then(|| known([("element types", Some(Vec::from_iter(types).join(", ")))]))
}

fn device(Subject { profile, .. }: Subject) -> Option<Settings> {
    let mut settings = known([
        ("plugin", Some(format!("{} {}", profile.plugin, profile.plugin_version))),
        ("device", profile.device.kind.map(|kind| kind.to_string())),
        ("device name", profile.device.name.clone()),
        ("partitions", profile.placement.as_ref().and_then(|it| it.partitions).map(|count| count.to_string())),
    ]);
    settings.extend(profile.versions.iter().map(|(name, version)| (format!("version of {name}"), version.clone())));
    Some(settings)
}

fn session(side: Subject) -> Option<Settings> {
    let live = side.profile.live.as_ref()?;
    let precision = side.profile.precision.clone().map(String::from);
    let mut settings = known([("provider", Some(live.provider.clone())), ("precision", precision)]);
    settings.extend(live.options.iter().map(|(name, value)| (format!("option {name}"), value.clone())));
    Some(settings)
}

fn machine(side: Subject) -> Option<Settings> {
    let machine = side.of.report.machine_of(side.profile)?;
    Some(known([
        ("wmk", Some(side.of.report.wmk_version.clone())),
        ("host", machine.host.clone()),
        ("system", Some(format!("{} {}", machine.os, machine.arch))),
        ("system version", machine.os_version.clone()),
        ("CPU", machine.cpu.clone()),
        ("logical cores", machine.logical_cores.map(|cores| cores.to_string())),
        ("power source", machine.power_source.clone()),
        ("power profile", machine.power_profile.clone()),
    ]))
}
