//! `analyze --model`. Unlike a live run, a capture need not say at which shapes it was made.

use std::collections::BTreeMap;
use std::time::Duration;

use wmk_onnx::Dim;

use super::claims::Claims;
use super::index::Index;
use super::shapes::Shapes;
use super::{Provenance, annotate_profile, model_macs, no_shapes, shapes_at};
use crate::cleanup::Scratch;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::import::RunNote;
use crate::measure::Bench;
use crate::model::Model;
use crate::model::inputs::{self, InputOptions};
use crate::plugins::Plugins;
use crate::report::{self, Profile, Report, local_path};

type Dims = BTreeMap<String, u64>;

/// The model behind some captures.
pub struct Captured<'a> {
    pub model: &'a Model,
    /// The dimensions that the user gave.
    pub options: InputOptions,
    pub plugins: &'a Plugins,
    pub home: &'a Home,
    pub offline: bool,
    pub timeout: Duration,
}

/// What follows from one set of dimensions.
struct AtDims {
    description: report::Model,
    shapes: Shapes,
    fault: Option<Error>,
}

impl Captured<'_> {
    pub fn annotate(&self, report: &mut Report) -> Result<()> {
        let index = Index::new(&self.model.onnx);
        let dynamic = inputs::dimensions(self.model, &self.options)?;
        let is_told = self.options.batch_size.is_some() || !self.options.dims.is_empty();
        let saved = report.model.take().filter(|saved| saved.sha256 == self.model.sha256);
        let mut known: BTreeMap<Option<Dims>, AtDims> = BTreeMap::new();
        // A saved report may have been made with the user's own inputs, which seeded ones can't stand in for.
        let is_done = |profile: &Profile| {
            !is_told && saved.as_ref().is_some_and(|it| it.macs.is_some()) && profile.source_coverage.is_some()
        };
        for profile in report.profiles.iter_mut().filter(|it| !it.operators.is_empty() && !is_done(it)) {
            let mut evidence = dims_in_operators(&index, profile);
            evidence.extend(saved.iter().flat_map(|saved| saved.dims.clone()));
            evidence.extend(dims_in_note(profile));
            let value = |dim: &inputs::Dimension| match evidence.get(&dim.name) {
                Some(&seen) if dim.source == inputs::DimensionSource::Default => Some(seen),
                _ => is_told.then_some(dim.value),
            };
            let dims: Option<Dims> = dynamic.iter().map(|dim| Some((dim.name.clone(), value(dim)?))).collect();
            let at = known.entry(dims).or_insert_with_key(|dims| self.at(&index, dims.as_ref(), &dynamic));
            annotate_profile(profile, &index, &at.shapes, Provenance::User);
            profile.findings.extend(at.fault.as_ref().map(no_shapes));
        }
        report.model = match (known.len(), known.pop_first()) {
            (1, Some((_, only))) => Some(only.description),
            (0, _) if saved.is_some() => saved,
            _ => Some(self.model.describe()),
        };
        Ok(())
    }

    fn at(&self, index: &Index, dims: Option<&Dims>, dynamic: &[inputs::Dimension]) -> AtDims {
        let run = || -> Result<AtDims> {
            let dims = dims.ok_or_else(|| {
                let options: Vec<String> = dynamic.iter().map(|dim| format!("--dim {}=N", dim.name)).collect();
                let advice = format!("Give the values that it was made with: {}.", options.join(" "));
                Error::usage(format!("the capture does not show the model's dynamic dimensions\n{advice}"))
            })?;
            let scratch = Scratch::new()?;
            let options = InputOptions { dims: dims.clone().into_iter().collect(), ..InputOptions::default() };
            let inputs = inputs::prepare(self.model, &options, scratch.path())?;
            let Self { model, home, offline, timeout, .. } = *self;
            let bench = Bench { model, inputs: &inputs, home, hardware: &[], offline, timeout };
            let description = bench.describe_model();
            let (shapes, fault) = shapes_at(index, &bench, &description, self.plugins);
            Ok(AtDims { description: report::Model { macs: model_macs(index, &shapes), ..description }, shapes, fault })
        };
        run().unwrap_or_else(|error| AtDims {
            description: self.model.describe(),
            shapes: Shapes::new(index, &[], &Dims::new(), None),
            fault: Some(error),
        })
    }
}

/// The raw folder of a live run records its dimensions.
fn dims_in_note(profile: &Profile) -> Dims {
    let file = profile.source.as_ref().and_then(|source| source.files.first());
    file.and_then(|file| RunNote::above(&local_path(file))).map(|note| note.dims).unwrap_or_default()
}

/// An operator that reads one of the model's inputs shows its shape, where the vendor records shapes.
fn dims_in_operators(index: &Index, profile: &Profile) -> Dims {
    let claims = Claims::from_clues(index, &profile.operators);
    let mut dims = Dims::new();
    for (id, operator) in profile.operators.iter().enumerate() {
        let Some(node) = claims.main_node(id).map(|node| &index.nodes[node]) else { continue };
        if node.is_nested || node.op_type() != operator.op_type {
            continue;
        }
        // Weights that the runtime has packed are missing from the list, which only the first place survives.
        let aligned = if node.inputs.len() == operator.inputs.len() { usize::MAX } else { 1 };
        for (value, seen) in node.inputs.iter().zip(&operator.inputs).take(aligned) {
            let input = value.map(|value| &index.values[value]).filter(|value| value.producer.is_none());
            let Some(input) = input.and_then(|value| value.declared) else { continue };
            let axes = input.shape.iter().filter(|axes| axes.len() == seen.dims.len()).flatten();
            let sizes = axes.zip(&seen.dims).enumerate().filter(|(_, (dim, _))| !matches!(dim, Dim::Fixed(_)));
            dims.extend(
                sizes.filter_map(|(axis, (_, &size))| {
                    Some((inputs::dimension_name(input, axis)?, size.try_into().ok()?))
                }),
            );
        }
    }
    dims
}
