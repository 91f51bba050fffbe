//! `analyze --model`. Unlike a live run, a capture need not say at which shapes it was made.

use std::collections::BTreeMap;
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{self, Provenance, Shapes, Topology};
use wmk_analysis::inputs::{Dimension, InputOptions};
use wmk_analysis::report::{self, Profile, Report};

use super::{Environment, Workload, reveal};
use crate::store::model::{Model, inputs};
use crate::store::named::NamedModel;
use crate::store::run_note::RunNote;

type Dims = BTreeMap<String, u64>;
/// Of the inputs that steer branches, or that the user set.
type Values = BTreeMap<String, String>;

/// The model behind some captures.
pub struct Captured<'a> {
    pub model: &'a Arc<Model>,
    /// The dimensions that the user gave.
    pub options: InputOptions,
    pub environment: &'a Environment,
}

/// What follows from one set of dimensions.
struct AtDims {
    description: report::Model,
    shapes: Shapes,
    fault: Option<Error>,
}

impl Captured<'_> {
    pub fn annotate(&self, report: &mut Report) -> Result<()> {
        let named = self.as_profiled(report);
        let topology = Topology::new(&named.model.onnx);
        let dynamic = inputs::dimensions(self.model, &self.options)?;
        let is_told = self.options.batch_size.is_some() || !self.options.dims.is_empty();
        let saved = report.model.take().filter(|saved| saved.sha256 == self.model.sha256);
        let mut known: BTreeMap<(Option<Dims>, Values), AtDims> = BTreeMap::new();
        // A saved report may have been made with the user's own inputs, which seeded ones can't stand in for.
        let is_done = |profile: &Profile| {
            !is_told && saved.as_ref().is_some_and(|it| it.macs.is_some()) && profile.source_coverage.is_some()
        };
        for profile in report.profiles.iter_mut().filter(|it| !it.operators.is_empty() && !is_done(it)) {
            let mut evidence = graph::dims_in_operators(&topology, profile);
            evidence.extend(profile.model.iter().chain(&saved).take(1).flat_map(|saved| saved.dims.clone()));
            let note =
                profile.source.as_ref().and_then(|source| RunNote::above(source.files.first()?)).unwrap_or_default();
            evidence.extend(note.dims);
            let value = |dim: &Dimension| match evidence.get(&dim.name) {
                Some(&seen) if !dim.source.is_users() => Some(seen),
                _ => is_told.then_some(dim.value),
            };
            let dims: Option<Dims> = dynamic.iter().map(|dim| Some((dim.name.clone(), value(dim)?))).collect();
            let at = known
                .entry((dims, note.values))
                .or_insert_with_key(|(dims, values)| self.at(&named, &topology, dims.as_ref(), values, &dynamic));
            graph::explain_placement(profile, &topology, &at.shapes, Provenance::User);
            graph::annotate(profile, &topology, &at.shapes, Provenance::User);
            profile.findings.extend(at.fault.as_ref().map(graph::no_shapes));
        }
        report.model = match (known.len(), known.pop_first()) {
            (1, Some((_, only))) => Some(only.description),
            (0, _) if saved.is_some() => saved,
            _ => Some(self.model.describe()),
        };
        report.add_graph(graph::outline(&topology, &self.model.sha256));
        Ok(())
    }

    /// wmk's own runs are of a copy with named nodes. A capture that uses none of those names is of the model as it is.
    fn as_profiled(&self, report: &Report) -> NamedModel {
        let uses_new_names = |named: &NamedModel| {
            let (before, after) = (Topology::new(&self.model.onnx), Topology::new(&named.model.onnx));
            let operators = report.profiles.iter().flat_map(|profile| &profile.operators);
            let mut names = operators.flat_map(|operator| operator.origin.names.iter().chain([&operator.name]));
            names.any(|name| before.labelled(name).is_empty() && !after.labelled(name).is_empty())
        };
        let named = self.model.onnx.has_ambiguous_nodes().then(|| NamedModel::of(self.model).ok()).flatten();
        named.filter(uses_new_names).unwrap_or_else(|| NamedModel::unchanged(self.model))
    }

    fn at(
        &self,
        named: &NamedModel,
        topology: &Topology,
        dims: Option<&Dims>,
        values: &Values,
        dynamic: &[Dimension],
    ) -> AtDims {
        let run = || -> Result<AtDims> {
            let dims = dims.ok_or_else(|| {
                let options: Vec<String> = dynamic.iter().map(|dim| format!("--dim {}=N", dim.name)).collect();
                let advice = format!("Give the values that it was made with: {}.", options.join(" "));
                Error::usage("the capture does not show the model's dynamic dimensions").advise(advice)
            })?;
            let options = InputOptions {
                dims: dims.clone().into_iter().collect(),
                values: values.clone().into_iter().collect(),
                ..InputOptions::default()
            };
            let workload = Arc::new(Workload::of(named.clone(), &options)?);
            let description = workload.describe();
            let (shapes, fault) = reveal::shapes(self.environment, &workload, topology);
            Ok(AtDims {
                description: report::Model { macs: graph::model_macs(topology, &shapes), ..description },
                shapes,
                fault,
            })
        };
        run().unwrap_or_else(|error| AtDims {
            description: self.model.describe(),
            shapes: Shapes::new(topology, &[], &Dims::new(), None),
            fault: Some(error),
        })
    }
}
