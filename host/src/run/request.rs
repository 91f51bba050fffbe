//! What a command asks for, as plain data, and the one way from that to variants.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::inputs::InputOptions;
use wmk_plugin_api::Capability;

use super::models::{self, ModelOptions};
use super::place::{Chosen, PlaceOptions};
use super::variants::{self, Demands};
use super::{Environment, Place, Variant, Workload, feed, llm, providers, targets};
use crate::machine::Machine;
use crate::machine::remote::shown_host;
use crate::store::model::Model;
use crate::store::model::inputs::config;
use crate::store::model::inputs::data::Data;
use crate::system::{console, threads};

/// A model with its transforms, its inputs, and the places for it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A file, a folder or a Hugging Face id.
    pub model: PathBuf,
    pub source: ModelOptions,
    pub inputs: InputOptions,
    pub places: PlaceOptions,
}

/// Refuses a command whose output would replace one of these files.
pub type Guard<'a> = &'a dyn Fn(Vec<PathBuf>) -> Result<()>;

/// Resolves any number of requests, and opens each model and looks for each device only once.
pub struct Resolver<'a> {
    environment: &'a Environment,
    guard: Guard<'a>,
    opened: HashMap<PathBuf, Vec<Arc<Model>>>,
    chosen: Vec<(PlaceOptions, Chosen<'a>)>,
}

/// What a place changes in a workload.
#[derive(PartialEq)]
struct Form {
    demands: Demands,
    shares_buffers: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(environment: &'a Environment, guard: Guard<'a>) -> Self {
        Self { environment, guard, opened: HashMap::new(), chosen: Vec::new() }
    }

    /// Each model of the request at each place, and the places themselves with those that failed.
    ///
    /// Places come first, so that nothing is downloaded or converted for a device that isn't there.
    pub fn resolve(&mut self, request: &Request) -> Result<(Vec<Variant<'a>>, Chosen<'a>)> {
        let mut chosen = self.places(&request.places)?;
        if chosen.places.is_empty() {
            return Ok((Vec::new(), chosen));
        }
        let models = self.open(&request.model, &request.source, &request.inputs)?;
        self.keep_those_that_load(&models, &request.places, &mut chosen)?;
        let inputs = feed::options_of(self.environment, request, &models)?;
        let mut made: Vec<(Form, Vec<Arc<Workload>>)> = Vec::new();
        let mut variants = Vec::new();
        for place in &chosen.places {
            let form = Form {
                demands: Demands::of(place, request.source.precision),
                shares_buffers: request.inputs.llm.is_some() && place.plugin.manifest.can(Capability::SharedBuffers),
            };
            // Places that ask the same get the very same workloads, so that they can be set side by side.
            let (_, workloads) = match made.iter().position(|(known, _)| *known == form) {
                Some(index) => &made[index],
                None => {
                    let workloads = self.workloads(&models, &inputs, request, place, &form.demands)?;
                    &*made.push_mut((form, workloads))
                }
            };
            variants.extend(workloads.iter().filter_map(|workload| llm::variant(self.environment, workload, place)));
        }
        Ok((variants, chosen))
    }

    /// As [`resolve`](Self::resolve), where a place that can't be used fails the request.
    pub fn resolve_all(&mut self, request: &Request) -> Result<Vec<Variant<'a>>> {
        self.places(&request.places)?.require_all()?;
        let (variants, chosen) = self.resolve(request)?;
        chosen.require_all().map(|()| variants)
    }

    /// Bad usage fails the whole. A provider that is merely unavailable fails alone.
    pub fn places(&mut self, wanted: &PlaceOptions) -> Result<Chosen<'a>> {
        let without_options = PlaceOptions { options: Vec::new(), ..wanted.clone() };
        let mut chosen = match self.chosen.iter().find(|(known, _)| *known == without_options) {
            Some((_, known)) => known.clone(),
            None => self.look_for(without_options)?,
        };
        wanted.options.iter().try_for_each(|option| chosen.give_option(option))?;
        Ok(chosen)
    }

    fn look_for(&mut self, wanted: PlaceOptions) -> Result<Chosen<'a>> {
        let chosen = match &wanted.hosts[..] {
            [] => choose(self.environment, &*self.environment.machine, &wanted)?,
            _ => choose_on_hosts(self.environment, &wanted)?,
        };
        self.chosen.push((wanted, chosen.clone()));
        Ok(chosen)
    }

    /// The model that `spec` names, or each component of a pipeline, as it was given.
    pub fn open(&mut self, spec: &Path, source: &ModelOptions, inputs: &InputOptions) -> Result<Vec<Arc<Model>>> {
        if let Some(models) = self.opened.get(spec) {
            return Ok(models.clone());
        }
        let mut files: Vec<_> = inputs.data.iter().flat_map(|path| Data::find(path)).flat_map(|it| it.files).collect();
        files.extend(inputs.data.iter().cloned().chain([spec.to_owned()]));
        (self.guard)(files)?;
        let models = models::open(self.environment, spec, source)?;
        let settings = |model: &Model| config::files(&model.path).map(|(_, path)| path).collect::<Vec<_>>();
        (self.guard)(models.iter().flat_map(|model| model.files().chain(settings(model))).collect())?;
        self.opened.insert(spec.to_owned(), models.clone());
        Ok(models)
    }

    /// A model in a plugin's own format goes to that plugin, unless places were named. Those that can't load it fail.
    fn keep_those_that_load(
        &mut self,
        models: &[Arc<Model>],
        wanted: &PlaceOptions,
        chosen: &mut Chosen<'a>,
    ) -> Result<()> {
        let owner = models::only_provider(self.environment, models);
        if let Some(owner) = owner.filter(|_| wanted.providers.is_empty() && wanted.chips.is_none()) {
            *chosen = self.places(&PlaceOptions { providers: vec![owner.to_owned()], ..wanted.clone() })?;
        }
        let refusal = |place: &Place| models::check_format(self.environment, models, &place.plugin.manifest).err();
        let are_defaults = wanted.chips.as_ref().is_some_and(Vec::is_empty);
        let may_skip = are_defaults && chosen.places.iter().any(|place| refusal(place).is_none());
        for place in std::mem::take(&mut chosen.places) {
            match refusal(&place) {
                None => chosen.places.push(place),
                Some(refusal) if may_skip => console::note(&format!("Left out {}: {}", place.label, refusal.message)),
                Some(refusal) if place.chip.is_some() => return Err(refusal),
                Some(refusal) => chosen.failures.push((place.name(), refusal)),
            }
        }
        Ok(())
    }

    fn workloads(
        &self,
        models: &[Arc<Model>],
        inputs: &[InputOptions],
        request: &Request,
        place: &Place,
        demands: &Demands,
    ) -> Result<Vec<Arc<Workload>>> {
        let derive = |(model, options)| variants::derive(self.environment, model, &request.source, options, demands);
        let derived = models.iter().zip(inputs).map(derive).collect::<Result<Vec<_>>>()?;
        llm::workloads(&derived, inputs, &request.source, &place.plugin.manifest)
    }
}

fn choose<'a>(environment: &'a Environment, machine: &'a dyn Machine, wanted: &PlaceOptions) -> Result<Chosen<'a>> {
    match &wanted.chips {
        Some(names) => targets::choose(environment, machine, names),
        None => providers::choose(environment, machine, wanted),
    }
}

/// A host that can't be used fails alone.
fn choose_on_hosts<'a>(environment: &'a Environment, wanted: &PlaceOptions) -> Result<Chosen<'a>> {
    let names: Vec<String> = wanted.hosts.iter().map(|host| shown_host(host)).collect();
    if let Some(name) = names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
        return Err(
            Error::usage(format!("--on names {name} twice")).advise("Two runs at once would disturb each other.")
        );
    }
    let on_each = threads::map(&wanted.hosts, |host| choose(environment, environment.machine_on(host)?, wanted));
    let shown = |name: &String| Some(name.clone()).filter(|_| names.len() > 1);
    let mut all = Chosen::default();
    for (name, chosen) in names.iter().zip(on_each) {
        match chosen {
            Ok(chosen) => {
                all.places.extend(chosen.places.into_iter().map(|place| Place { shown_host: shown(name), ..place }));
                all.failures.extend(chosen.failures.into_iter().map(|(it, why)| (format!("{it} on {name}"), why)));
                all.left_out.extend(chosen.left_out);
            }
            Err(error) if error.status == Status::Usage => return Err(error),
            Err(error) => all.failures.push((name.clone(), error)),
        }
    }
    Ok(all)
}
