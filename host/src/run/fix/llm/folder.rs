//! Writes the stages with their shared weights, their config, their options and the tokenizer.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::mend::decoder::{self, STAGES, Sizes};
use wmk_analysis::report::write_json;
use wmk_onnx::Edit;

use crate::run::fix::Fixer;
use crate::run::models::{self, ModelOptions};
use crate::store::model::inputs::config::{self, GENAI, OVERLAY};
use crate::store::model::{Model, tokenizer_files};
use crate::system::cleanup::Scratch;
use crate::system::{console, resources};

/// The graph that the stages are cut from. Their weights stay in the `.data` file of this name.
const WEIGHTS: &str = "weights";

pub struct Folder {
    pub stages: Vec<Arc<Model>>,
    /// The provider options that it has a file for.
    pub options: Vec<String>,
    scratch: Scratch,
}

impl Folder {
    /// `spec` is what the user named, and `original` its model.
    pub fn write(fixer: &Fixer, draft: &Model, original: &Model, spec: &Path, sizes: Sizes) -> Result<Self> {
        let mut folder = Self { stages: Vec::new(), options: Vec::new(), scratch: fixer.environment.cache.scratch()? };
        let graphs = folder.write_stages(draft, sizes)?;
        folder.copy_tokenizer(fixer, original, spec)?;
        folder.write_options(fixer, draft)?;

        let source = draft.path.with_file_name(GENAI);
        let own = config::json(&source).map_err(|error| Error::unreadable(Path::new(GENAI), error))?;
        let tokenizer = config::json(&folder.path("tokenizer.json")).unwrap_or_default();
        let pipeline =
            decoder::pipeline_config(own, &Vec::from_iter(graphs.iter().map(|it| &it.graph)), sizes, &tokenizer);
        let incomplete = || Error::usage(format!("{GENAI} has no model.decoder")).advise("Build the folder again.");
        folder.write_json(GENAI, &pipeline.ok_or_else(incomplete)?)?;
        folder.stages = models::open(fixer.environment, folder.scratch.path(), &ModelOptions::default())?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Its files, the models first.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let entries =
            fs::read_dir(self.scratch.path()).map_err(|error| Error::unreadable(self.scratch.path(), error))?;
        let is_own = |entry: &fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
        let mut files: Vec<PathBuf> = entries.flatten().filter(is_own).map(|entry| entry.path()).collect();
        files.sort_by_key(|file| (file.extension().is_none_or(|ending| ending != "onnx"), file.clone()));
        Ok(files)
    }

    fn write_stages(&self, draft: &Model, sizes: Sizes) -> Result<Vec<wmk_onnx::Model>> {
        let failed = |error| match error {
            wmk_onnx::Error::Io(error) => resources::unwritable(self.scratch.path(), &error),
            error => Error::failed(format!("cannot cut the model into stages: {error}")),
        };
        let whole = self.path(WEIGHTS);
        wmk_onnx::save(&draft.path, &Edit::default(), &whole, 0).map_err(failed)?;
        let edits = decoder::stages(&draft.onnx.graph, &config::read(&draft.path).0, sizes)?;
        let mut graphs = Vec::new();
        for (name, edit) in STAGES.iter().zip(&edits) {
            let path = self.path(&format!("{name}.onnx"));
            let mut file = File::create(&path).map_err(|error| failed(error.into()))?;
            let stage =
                wmk_onnx::rewrite(&whole, edit, &mut file).and_then(|()| wmk_onnx::read(&path)).map_err(failed)?;
            if let Some(input) = decoder::unfed(&draft.onnx.graph, &stage.graph) {
                return Err(Error::usage(format!("the model needs its input `{input}`, which no stage can be fed"))
                    .advise("Build it with onnxruntime-genai's builder for the CPU, and no extra inputs."));
            }
            graphs.push(stage);
        }
        fs::remove_file(&whole).map_err(|error| failed(error.into()))?;
        Ok(graphs)
    }

    fn copy_tokenizer(&self, fixer: &Fixer, original: &Model, spec: &Path) -> Result<()> {
        let present = |folder: &Path| {
            Vec::from_iter(tokenizer_files().map(|it| (it, folder.join(it))).filter(|(_, it)| it.is_file()))
        };
        let mut files = present(original.path.parent().unwrap_or(Path::new("")));
        if files.is_empty() {
            files = present(&models::search(fixer.environment, fixer.source, &[]).preprocessor(spec)?);
        }
        if files.is_empty() {
            console::warn("there is no tokenizer beside the model, so the saved folder takes only tokens");
        }
        for (name, source) in files {
            fs::copy(&source, self.path(name)).map_err(|error| Error::unreadable(&source, error))?;
        }
        Ok(())
    }

    /// They go into an overlay, since genai refuses a config that names a provider which its build lacks.
    fn write_options(&mut self, fixer: &Fixer, draft: &Model) -> Result<()> {
        let mut providers = Map::new();
        for provider in fixer.places.iter().filter(|place| place.is_npu()).filter_map(|place| place.provider()) {
            let has = |op_type: &str| draft.onnx.graph.nodes.iter().any(|node| node.op_type == op_type);
            for option in provider.operator_options.iter().filter(|it| has(&it.op_type)) {
                let name = format!("{}.json", option.key);
                fs::write(self.path(&name), &option.content)
                    .map_err(|it| resources::unwritable(&self.path(&name), &it))?;
                providers.entry(&provider.name).or_insert(json!({}))[&option.key] = name.into();
                self.options.push(option.key.clone());
            }
        }
        self.options.dedup();
        if providers.is_empty() {
            return Ok(());
        }
        self.write_json(OVERLAY, &json!({"model": {"decoder": {"session_options": {"provider_options": [providers]}}}}))
    }

    fn write_json(&self, name: &str, content: &Value) -> Result<()> {
        let written = File::create(self.path(name)).and_then(|mut file| write_json(content, &mut file));
        written.map_err(|error| resources::unwritable(&self.path(name), &error))
    }
}
