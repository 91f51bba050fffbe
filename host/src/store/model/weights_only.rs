//! `--precision int4`, and a language model's `int8`: only the weights of matrix products are quantised.
//!
//! That needs no calibration and no Python. One matrix is in memory at a time, so a model may be of any size.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use wmk_analysis::blocks;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{Lineage, NodeId, Topology};
use wmk_analysis::mend::weights;
use wmk_onnx::{Data, Edit, Tensor};

use super::derivation::copy_configuration;
use super::draft::MOST_BYTES_IN_ONE_FILE;
use super::precision::{Keep, needs_conversion_within};
use super::{Model, Precision, read_graph};
use crate::store::cache::{Cache, Key, Kind};
use crate::store::derived::DerivedModel;
use crate::system::{console, resources};

#[derive(serde::Serialize)]
pub struct Recipe<'a> {
    pub precision: Precision,
    pub keep: &'a [Keep],
    pub is_for_npu: bool,
}

pub fn derive(source: &Arc<Model>, recipe: &Recipe, cache: &Cache) -> Result<Arc<Model>> {
    let precision = recipe.precision;
    if !needs_conversion_within(source, precision, u64::MAX)? {
        return Ok(source.clone());
    }
    let topology = Topology::new(&source.onnx);
    if weights::products(&topology).is_empty() {
        // A pipeline's embeddings are only looked up.
        if source.component.is_some() && topology.nodes.iter().all(|node| !node.is_product) {
            return Ok(source.clone());
        }
        return Err(Error::usage(format!(
            "cannot make {} {precision}: its main graph has no MatMul or Gemm with fp32 weights",
            source.name
        ))
        .advise("Give a merged decoder's two halves. For convolutions, use `--precision int8`."));
    }
    let file_name = format!("{}_{precision}.onnx", source.path.file_stem().unwrap_or_default().display());
    let key = Key::new(
        Kind::Variant,
        &source.name,
        &(source.identity(cache)?, &file_name, recipe, env!("CARGO_PKG_VERSION")),
    );
    let make = |folder: &Path| write(source, recipe, &folder.join(&file_name), cache);
    let (folder, ()) = cache.files(key.made_for(&precision.to_string()), make)?;
    copy_configuration(source, &folder);
    let variant = Model {
        component: source.component.clone(),
        revision: source.revision.clone(),
        derived_from: Some(source.clone()),
        ..Model::read(&folder.join(file_name), format!("{} as {precision}", source.name), &[], cache)?
    };
    console::note(&format!("{}, in its weights only: {}", variant.name, variant.path.display()));
    Ok(Arc::new(variant))
}

fn write(source: &Model, recipe: &Recipe, destination: &Path, cache: &Cache) -> Result<()> {
    let bar = console::progress(format!("Making {} {}", source.name, recipe.precision));
    let named = DerivedModel::write(source, Edit { name_nodes: true, ..Edit::default() })?;
    let onnx = read_graph(&named.path, &source.name)?;
    let topology = Topology::new(&onnx);
    let kept = kept(source, &topology, recipe.keep)?;
    let scratch = cache.scratch()?;
    let mut edit = Edit { prune: true, ..Edit::default() };
    let products = weights::products(&topology);
    for (done, product) in (0..).zip(&products) {
        console::advance(&bar, done, products.len() as u64);
        let Some(bits) = kept.get(&product.id).unwrap_or(&recipe.precision).weight_bits(true) else { continue };
        let bytes = elements(product.weights, &named.path).map_err(|error| Error::unreadable(&source.path, error))?;
        let quantized = blocks::quantize(bytes.as_chunks().0, product.matrix, bits);
        let set_aside = |kind: &str, bytes: &[u8]| {
            let path = scratch.path().join(format!("{done}-{kind}"));
            fs::write(&path, bytes).map_err(|error| resources::unwritable(&path, &error))?;
            Ok(Data::External { location: path.to_string_lossy().into_owned(), offset: 0, length: None })
        };
        let data: [Result<Data>; 2] = [set_aside("levels", &quantized.levels), set_aside("scales", &quantized.scales)];
        let [levels, scales] = data;
        product.replace(bits, [levels?, scales?], recipe.is_for_npu, &mut edit);
    }
    wmk_onnx::save(&named.path, &edit, destination, MOST_BYTES_IN_ONE_FILE).map_err(|error| match error {
        wmk_onnx::Error::Io(error) => resources::unwritable(destination, &error),
        error => Error::failed(format!("cannot make {} {}: {error}", source.name, recipe.precision)),
    })
}

/// The precision of each node that `--keep` names. Where several name one, the last counts.
fn kept(model: &Model, topology: &Topology, all: &[Keep]) -> Result<BTreeMap<NodeId, Precision>> {
    let mut kept = BTreeMap::new();
    for Keep { glob, precision } in all {
        if *precision == Precision::W8a16 {
            return Err(Error::usage(format!("--keep {glob}={precision}: this model's activations stay in float"))
                .advise("Give it int4, int8 or fp32."));
        }
        let nodes = Lineage { source: topology, copy: topology }.matching(glob);
        // It may be meant for another stage of a pipeline.
        if nodes.is_empty() && model.component.is_none() {
            return Err(Error::usage(format!("--keep: no node or module of {} is named `{glob}`", model.name))
                .advise("Give a node's name, or the start of one with a `*`."));
        }
        kept.extend(nodes.into_iter().map(|id| (id, *precision)));
    }
    Ok(kept)
}

/// Of an fp32 tensor of the model at `model`.
fn elements(tensor: &Tensor, model: &Path) -> io::Result<Vec<u8>> {
    let length = tensor.dims.iter().fold(4, |bytes: u64, &dim| bytes.saturating_mul(dim));
    let mut bytes = tensor.inline_bytes().unwrap_or_default().to_vec();
    let place = match (&tensor.data, &tensor.span) {
        (Data::External { location, offset, .. }, _) => Some((model.with_file_name(location), *offset)),
        (Data::Skipped, Some(span)) => Some((model.to_owned(), span.start)),
        _ => None,
    };
    if let Some((path, offset)) = place {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        file.take(length).read_to_end(&mut bytes)?;
    }
    match bytes.len() as u64 == length {
        true => Ok(bytes),
        false => Err(io::Error::other(format!("the weights `{}` don't fill their shape", tensor.name))),
    }
}
