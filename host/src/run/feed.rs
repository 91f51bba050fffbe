//! Gets each model of a request its samples: preprocessed, and in a pipeline passed on from the earlier parts.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::Number;
use wmk_analysis::inputs::{DataOrigin, Decoder, InputOptions, Variety, size_of_element};
use wmk_plugin_api::Tensor;

use super::accuracy::Sampler;
use super::{Environment, Request, Variant, Workload, llm, models, providers};
use crate::store::cache::{Key, Kind};
use crate::store::model::Model;
use crate::store::model::inputs::data::{self, Data};
use crate::store::model::inputs::{self, Inputs, config, preprocess, prompts, samples};
use crate::store::named::NamedModel;
use crate::system::cleanup::Scratch;
use crate::system::resources;

/// The tensors of one sample that the parts so far have taken or made, by name.
pub type Pool = HashMap<String, Tensor>;

/// The options for each of `models`, whose data are arrays.
pub fn options_of(environment: &Environment, request: &Request, models: &[Arc<Model>]) -> Result<Vec<InputOptions>> {
    let mut options = preprocessed(environment, request, models)?;
    if let Some((data, first)) = options.data.as_deref().zip(llm::taker_of_prompts(models, &options)) {
        options.prompts = prompts::read(data, &first.onnx.graph.inputs)?.into();
    }
    let each: Vec<_> = models.iter().map(|model| inputs::for_component(model, models, &options)).collect();
    // A language model's phases have inputs of their own.
    match options.data.is_some() && options.llm.is_none() {
        true => passed_on(environment, models, each),
        false => Ok(each),
    }
}

/// The request's inputs, with arrays for its first model in place of any images, sound or text.
pub fn preprocessed(environment: &Environment, request: &Request, models: &[Arc<Model>]) -> Result<InputOptions> {
    let options = &request.inputs;
    let Some(data) = options.data.as_deref().map(Data::find).transpose()? else { return Ok(options.clone()) };
    let preprocessing = &options.preprocessing;
    let is_misplaced = match data.kind {
        data::Kind::Arrays => *preprocessing != Default::default(),
        data::Kind::Images => false,
        _ => preprocessing.mean.len() + preprocessing.scale.len() > 0,
    };
    if is_misplaced {
        return Err(Error::usage("--mean and --scale are for images, and --preprocessor for images, sound or text")
            .advise("Leave them out: arrays are fed as they are."));
    }
    if data.kind == data::Kind::Arrays {
        return Ok(options.clone());
    }
    let mut search = models::search(environment, &request.source, &[]);
    search.revision = search.revision.filter(|_| preprocessing.source.is_none());
    let preprocessor = search.preprocessor(preprocessing.source.as_ref().unwrap_or(&request.model))?;
    let first = llm::taker_of_prompts(models, options).unwrap_or(&models[0]);
    let own = InputOptions { data: options.data.clone(), ..inputs::for_component(first, models, options) };
    let folder = preprocess::run(&search, first, &own, &data, Some(&preprocessor))?;
    let tokenizer = Some(preprocessor).filter(|_| data.kind == data::Kind::Text);
    Ok(InputOptions { data: Some(folder), tokenizer, preprocessing: Default::default(), ..options.clone() })
}

/// Gives each later part the inputs that the earlier ones make from the first one's samples.
pub fn passed_on(
    environment: &Environment,
    models: &[Arc<Model>],
    mut each: Vec<InputOptions>,
) -> Result<Vec<InputOptions>> {
    if models.len() < 2 || !(1..models.len()).any(|index| reads_from(&models[index], &models[..index])) {
        return Ok(each);
    }
    let _span = tracing::info_span!("feed a pipeline").entered();
    let identities = models.iter().map(|model| model.identity(&environment.cache)).collect::<Result<Vec<_>>>()?;
    let mut files = Vec::new();
    for path in each.iter().filter_map(|options| options.data.as_deref()) {
        files.extend(Data::find(path)?.files);
    }
    let asked: Vec<_> = each.iter().map(|it| (it.batch_size, &it.dims, &it.values)).collect();
    let key =
        Key::new(Kind::Samples, &models[0].name, &(identities, asked, &files, preprocess::digests(files.clone())?));
    let (folder, ()) = environment.cache.files(key, |folder| {
        let scratch = environment.cache.scratch()?;
        run_in_turn(environment, models, &each, &scratch, Some(folder)).map(drop)
    })?;
    let is_seeded = each.iter().all(InputOptions::is_seeded);
    for (index, options) in each.iter_mut().enumerate() {
        if let Some(fed) = Some(folder.join(format!("part-{index}"))).filter(|fed| fed.is_dir()) {
            *options =
                InputOptions { data: Some(fed), origin: DataOrigin::EarlierParts { is_seeded }, ..options.clone() };
        }
    }
    Ok(each)
}

/// The names under which an earlier part may have what this input takes. The others are Optimum's conventions.
fn sources_of(input: &str) -> [String; 2] {
    let alias = match input {
        "encoder_hidden_states" | "encoder_outputs" => "last_hidden_state".to_owned(),
        "encoder_attention_mask" => "attention_mask".to_owned(),
        _ => input.replacen("past_key_values", "present", 1),
    };
    [input.to_owned(), alias]
}

fn reads_from(later: &Model, earlier: &[Arc<Model>]) -> bool {
    let outputs = || earlier.iter().flat_map(|model| &model.onnx.graph.outputs);
    let mut sources = later.onnx.graph.inputs.iter().flat_map(|input| sources_of(&input.name));
    sources.any(|name| outputs().any(|output| output.name == name))
}

/// Runs the parts on each sample, with their files in `scratch`.
///
/// With `samples_folder`, the samples of each part that reads from an earlier one are left there, in a folder that is
/// named by the part's index. Only the parts that others read from are run then.
pub fn run_in_turn(
    environment: &Environment,
    models: &[Arc<Model>],
    each: &[InputOptions],
    scratch: &Scratch,
    samples_folder: Option<&Path>,
) -> Result<Vec<Pool>> {
    let folder = samples_folder.unwrap_or(scratch.path());
    let mut pools: Vec<Pool> = Vec::new();
    for (index, model) in models.iter().enumerate() {
        let prepare = |options: &InputOptions, name: &str| {
            samples::prepare(model, options, Variety::JUDGED, &scratch.folder(&format!("{index}-{name}"))?)
        };
        let mut options = each[index].clone();
        if reads_from(model, &models[..index]) {
            let own = if options.data.is_some() { prepare(&options, "own")? } else { Vec::new() };
            let fed = folder.join(format!("part-{index}"));
            write_samples(model, &own, &pools, &fed).map_err(|error| resources::unwritable(&fed, &error))?;
            options.data = Some(fed);
            options.origin = DataOrigin::EarlierParts { is_seeded: false };
        }
        if samples_folder.is_none() || models[index + 1..].iter().any(|later| reads_from(later, &models[index..=index]))
        {
            let samples = prepare(&options, "fed")?;
            run_part(environment, model, &options, &samples, &mut pools, &scratch.folder(&index.to_string())?)?;
        }
    }
    Ok(pools)
}

/// Adds the part's inputs and outputs to the pools. Its outputs' files move to `folder`.
fn run_part(
    environment: &Environment,
    model: &Arc<Model>,
    options: &InputOptions,
    samples: &[Inputs],
    pools: &mut Vec<Pool>,
    folder: &Path,
) -> Result<()> {
    let workload = Arc::new(Workload::of(NamedModel::of(model)?, options)?);
    let variant = Variant::new(&workload, &providers::require_baseline(environment)?);
    pools.resize_with(samples.len().max(pools.len()), Pool::new);
    let mut outcome = Ok(());
    Sampler::new(environment, &variant).each(&Vec::from_iter(samples), |sample, outputs| {
        for input in &samples[sample].tensors {
            pools[sample].entry(input.name.clone()).or_insert_with(|| input.clone());
        }
        for (position, output) in outputs.iter().enumerate() {
            let mut kept = output.clone();
            kept.path = folder.join(format!("{sample}-{position}"));
            if let Err(error) = fs::copy(&output.path, &kept.path) {
                outcome = Err(resources::unwritable(&kept.path, &error));
            }
            pools[sample].insert(kept.name.clone(), kept);
        }
    })?;
    outcome
}

/// `own` has what the user's samples give this part, which comes before anything that an earlier part made.
fn write_samples(model: &Model, own: &[Inputs], pools: &[Pool], folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let graph = &model.onnx.graph;
    let start_token = config::read(&model.path).0.start_token.filter(|_| Decoder::only_prefills(graph));
    let only_decodes = Decoder::find(graph).is_some_and(|decoder| decoder.only_decodes());
    for (index, pool) in pools.iter().enumerate() {
        let given =
            own.get(index).into_iter().flat_map(|it| it.tensors.iter().filter(|t| !it.seeded.contains(&t.name)));
        let mut tensors: Vec<Tensor> = given.cloned().collect();
        // The encoder's tokens stand in for the decoder's, which begin with a token of their own.
        let shared_tokens = tensors.iter().find(|it| it.name == "input_ids" && pool.contains_key(&it.name));
        if let Some((tokens, start)) = shared_tokens.zip(start_token) {
            shift_right(tokens, start)?;
        }
        // A decoder for later steps takes one token at a time.
        let takes_one = |it: &&mut Tensor| it.name == "input_ids" && it.shape.len() == 2 && only_decodes;
        for tokens in tensors.iter_mut().filter(takes_one).filter(|tokens| pool.contains_key(&tokens.name)) {
            inputs::crop(tokens, &[tokens.shape[0], 1])?;
        }
        for input in graph.inputs.iter().filter(|input| own.get(index).is_none_or(|it| it.seeded.contains(&input.name)))
        {
            if let Some(mut made) = sources_of(&input.name).iter().find_map(|name| pool.get(name)).cloned() {
                made.name.clone_from(&input.name);
                tensors.push(made);
            }
        }
        inputs::write_npz(&folder.join(format!("{index:06}.npz")), &tensors)?;
    }
    Ok(())
}

/// Puts `start` before each row of tokens, and drops the row's last.
fn shift_right(tokens: &Tensor, start: u64) -> std::io::Result<()> {
    let size = size_of_element(tokens.element_type);
    let mut bytes = fs::read(&tokens.path)?;
    for row in bytes.chunks_mut(size * tokens.shape.last().map_or(1, |&length| length.max(1) as usize)) {
        row.rotate_right(size);
        row[..size].copy_from_slice(&Number::Integer(start.into()).to_le_bytes(tokens.element_type)[..size]);
    }
    fs::write(&tokens.path, bytes)
}
