//! Reading a model, ONNX or OpenVINO IR, and fixing its input shapes.

use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use wmk_plugin_api::{Error, ErrorKind, Inspect, Inspected, ModelInput, Result, Tensor};

use super::objects::{Core, Model};

/// A model's file, and the ONNX graph in it if it has one.
pub struct ModelFile {
    path: PathBuf,
    pub onnx: Option<wmk_onnx::Model>,
}

impl ModelFile {
    pub fn new(path: &Path) -> Self {
        let onnx = (!is_ir(path)).then(|| wmk_onnx::read(path).ok()).flatten();
        Self { path: path.to_owned(), onnx }
    }

    /// An error of kind [`ErrorKind::Failed`] means a sound model with operators that OpenVINO can't convert.
    pub fn read(&self, core: &Core, work_dir: &Path) -> Result<Model> {
        let gathered = self.gather_linked_files(work_dir).map_err(|error| {
            Error::failed(format!(
                "cannot gather the linked files of {}: {error}\nFree some room in the temporary folder, or copy the \
                 model and its weights into one folder.",
                self.path.display()
            ))
        })?;
        core.read_model(gathered.as_deref().unwrap_or(&self.path)).map_err(|cause| self.unreadable(&cause))
    }

    fn unreadable(&self, cause: &str) -> Error {
        let (path, weights) = (self.path.display(), self.path.with_extension("bin"));
        let (kind, step) = match is_ir(&self.path) {
            true if !weights.exists() && self.has_operator(&["Const"]) => {
                (ErrorKind::Invalid, format!("Put its weights beside it, as {}.", weights.display()))
            }
            true => (ErrorKind::Invalid, "It should be OpenVINO IR, as `ovc` or `save_model` writes it.".to_owned()),
            false if cause.to_ascii_lowercase().contains("conver") => {
                (ErrorKind::Failed, "Replace those operators, or use `wmk perf --ep cpu`.".to_owned())
            }
            false => (ErrorKind::Invalid, "See whether it runs with `wmk perf --ep cpu`.".to_owned()),
        };
        Error::new(kind, format!("OpenVINO cannot read {path}: {cause}\n{step}"))
    }

    /// OpenVINO refuses external data whose real place is outside the model's folder, as in the Hugging Face cache,
    /// where every file is a symbolic link. Such a model is gathered into one folder, by hard links where they can be made.
    fn gather_linked_files(&self, work_dir: &Path) -> io::Result<Option<PathBuf>> {
        let (Some(onnx), Some(name)) = (&self.onnx, self.path.file_name()) else { return Ok(None) };
        let folder = std::path::absolute(&self.path)?.with_file_name("").canonicalize()?;
        let mut files = Vec::new();
        for location in onnx.external_files().into_keys().map(Path::new) {
            // A location that leaves the folder by itself, or is missing, is for OpenVINO to refuse.
            let is_inside = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            let (true, Ok(real)) = (is_inside, folder.join(location).canonicalize()) else { return Ok(None) };
            files.push((location, real));
        }
        if files.iter().all(|(_, real)| real.starts_with(&folder)) {
            return Ok(None);
        }
        files.push((Path::new(name), self.path.canonicalize()?));
        let gathered = work_dir.join("model");
        for (location, real) in files {
            let path = gathered.join(location);
            fs::create_dir_all(path.with_file_name(""))?;
            if !path.exists() {
                fs::hard_link(&real, &path).or_else(|_| fs::copy(&real, &path).map(drop))?;
            }
        }
        Ok(Some(gathered.join(name)))
    }

    /// Whether the model has a node of one of these types, as its own format names them.
    pub fn has_operator(&self, types: &[&str]) -> bool {
        if let Some(onnx) = &self.onnx {
            let graphs = onnx.graph.with_subgraphs();
            return graphs.iter().flat_map(|graph| &graph.nodes).any(|node| types.contains(&&*node.op_type));
        }
        let (true, Ok(file)) = (is_ir(&self.path), fs::File::open(&self.path)) else { return false };
        let attributes: Vec<_> = types.iter().map(|name| format!("type=\"{name}\"")).collect();
        let mut tags = BufReader::new(file).split(b'>').map_while(io::Result::ok);
        tags.any(|tag| attributes.iter().any(|attribute| String::from_utf8_lossy(&tag).contains(attribute)))
    }
}

fn is_ir(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
}

pub fn inspect(request: &Inspect) -> Result<Inspected> {
    let core = super::load(&request.runtimes)?;
    let file = ModelFile::new(&request.model);
    let model = core.read_model(&request.model).map_err(|cause| file.unreadable(&cause))?;
    let mut inspected = Inspected::default();
    inspected.inputs = inputs_of(&model)?;
    Ok(inspected)
}

/// An IR's tensors need not have names. Such an input is called `input_<index>`.
fn inputs_of(model: &Model) -> Result<Vec<ModelInput>> {
    let mut inputs =
        model.inputs().map_err(|cause| Error::failed(format!("OpenVINO cannot list the inputs: {cause}")))?;
    for (index, input) in inputs.iter_mut().enumerate().filter(|(_, input)| input.name.is_empty()) {
        input.name = format!("input_{index}");
    }
    Ok(inputs)
}

/// Gives the model these shapes. Returns the name of the tensor that feeds each of the model's inputs, in its order.
pub fn fix_shapes(model: &mut Model, tensors: &[Tensor]) -> Result<Vec<String>> {
    let inputs = inputs_of(model)?;
    // A tensor can have several names, of which OpenVINO lists any one. It also drops inputs that no node reads.
    let listed_names: Vec<_> =
        tensors.iter().map(|tensor| model.input_name(&tensor.name).unwrap_or_else(|| tensor.name.clone())).collect();
    let feeds = |input: &ModelInput| {
        let position = listed_names.iter().position(|name| *name == input.name);
        position.map(|position| &tensors[position]).ok_or_else(|| {
            Error::invalid(format!("the model's input `{}` has no shape or values\nGive every input.", input.name))
        })
    };
    let fed = inputs.iter().map(feeds).collect::<Result<Vec<_>>>()?;
    if model.is_dynamic() {
        model.reshape(&fed).map_err(|cause| {
            Error::invalid(format!("the model doesn't take these input shapes: {cause}\nSet others with --dim."))
        })?;
    }
    Ok(fed.into_iter().map(|tensor| tensor.name.clone()).collect())
}
