//! Models from Hugging Face, cached as `models/OWNER/NAME/FILE` in the home folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;

use super::http::{self, Answer};
use super::{USUAL_FILES, choose, is_onnx, listed, read_graph, stays_inside};
use crate::store::fetch::{self, Staging};
use crate::store::home::Home;
use crate::system::console;

/// Names the file that was chosen for a repository given without one.
const CHOICE_FILE: &str = ".chosen";
/// A name that ends so is a path, even if it has the form of a repository.
const FILE_ENDINGS: [&str; 12] =
    ["onnx", "ort", "pb", "pt", "pth", "bin", "safetensors", "gguf", "tflite", "xml", "json", "npz"];

/// `REPO[:FILE]`.
#[derive(Debug, PartialEq)]
pub struct HubFile {
    repository: String,
    file: Option<String>,
}

impl HubFile {
    /// `None` for a path that exists. What looks like a mistyped path is an error, and is never sent to the hub.
    pub fn parse(spec: &Path) -> Result<Option<Self>> {
        if spec.symlink_metadata().is_ok() {
            return Ok(None);
        }
        let text = spec.to_string_lossy();
        let (repository, file) = text.split_once(':').map_or((&*text, None), |(left, right)| (left, Some(right)));
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let has_ending = text.rsplit_once('.').is_some_and(|(_, end)| FILE_ENDINGS.contains(&&*end.to_lowercase()));
        let hint = match repository.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)) {
            _ if file.is_none() && has_ending => "",
            None => " A model on Hugging Face is written OWNER/NAME or OWNER/NAME:FILE.",
            Some((owner, _)) if file.is_none() && Path::new(owner).is_dir() => {
                " Its folder does; if you mean a repository on Hugging Face, add :FILE."
            }
            Some(_) if file.is_some_and(|file| !stays_inside(file)) => {
                " After the colon comes a file of the repository."
            }
            Some(_) => return Ok(Some(Self { repository: repository.to_owned(), file: file.map(str::to_owned) })),
        };
        Err(Error::usage(format!("the model {text} does not exist.{hint}")))
    }
}

pub struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
}

impl Hub {
    pub fn from_environment(offline: bool) -> Self {
        let variable = |name| std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|t| !t.is_empty());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        Self { endpoint: endpoint.trim_end_matches('/').to_owned(), token: variable("HF_TOKEN"), offline }
    }

    /// The model's path in the cache, and its full name.
    pub fn get(&self, wanted: &HubFile, home: &Home) -> Result<(PathBuf, String)> {
        let repository = &wanted.repository;
        let folder = home.models().join(repository);
        let found = |file: &str| (folder.join(file), format!("{repository}:{file}"));
        let cached = || {
            let named = wanted.file.clone().or_else(|| fs::read_to_string(folder.join(CHOICE_FILE)).ok());
            Some(found(named.as_deref().unwrap_or(USUAL_FILES[0]))).filter(|(path, _)| path.is_file())
        };
        if let Some(model) = cached() {
            return Ok(model);
        }
        if self.offline {
            let name = wanted.file.as_deref().map_or(repository.clone(), |file| found(file).1);
            return Err(Error::usage(format!(
                "the model {name} has not been downloaded, and --offline forbids that. Run once without it, or give a file."
            )));
        }
        let staging = Staging::begin(&home.models(), &repository.replace('/', "--")).map_err(unwritable(&folder))?;
        if let Some(model) = cached() {
            return Ok(model);
        }

        let (file, answer) = self.find(wanted)?;
        let (path, name) = found(&file);
        let graph = staging.path("graph");
        download(answer, &name, &graph)?;
        // The graph goes into place last, so a model that is in the cache is whole.
        for location in read_graph(&graph, &name)?.external_files().into_keys() {
            let beside = &file[..file.rfind('/').map_or(0, |slash| slash + 1)];
            let data = format!("{beside}{}", location.trim_start_matches("./"));
            let missing = || Error::usage(format!("{name} keeps its weights in {data}, which the repository lacks"));
            let (path, data_name) = found(&data);
            download(self.file(repository, &data)?.ok_or_else(missing)?, &data_name, &staging.path("data"))?;
            place(&staging.path("data"), &path)?;
        }
        place(&graph, &path)?;
        if wanted.file.is_none() {
            fetch::remember(&folder.join(CHOICE_FILE), file.as_bytes());
        }
        Ok((path, name))
    }

    /// Starts the download of the file named, or of the usual one. Only failing that is the repository listed.
    fn find(&self, wanted: &HubFile) -> Result<(String, Answer)> {
        let repository = &wanted.repository;
        for file in wanted.file.as_deref().map_or(USUAL_FILES.to_vec(), |file| vec![file]) {
            if let Some(answer) = self.file(repository, file)? {
                return Ok((file.to_owned(), answer));
            }
        }
        let Some(files) = self.onnx_files(repository)? else {
            let missing = wanted.file.as_deref().unwrap_or("ONNX model");
            return Err(Error::usage(format!(
                "{repository} is not a path, and {} has no such repository or no {missing} in it. Check the spelling.",
                self.host()
            )));
        };
        if let (None, Some(file)) = (&wanted.file, choose(&files))
            && let Some(answer) = self.file(repository, file)?
        {
            return Ok((file.to_owned(), answer));
        }
        Err(Error::usage(match &wanted.file {
            _ if files.is_empty() => format!(
                "{repository} has no ONNX file. Export one, and profile that:\n  pip install \"optimum[onnx]\"\n  \
                 optimum-cli export onnx --model {repository} exported\n  wmk perf --profile -m exported/model.onnx"
            ),
            Some(file) => format!("{repository} has no file {file}. Its ONNX files: {}", listed(&files)),
            None => format!("{repository} has several ONNX files. Name one as {repository}:FILE: {}", listed(&files)),
        }))
    }

    fn file(&self, repository: &str, file: &str) -> Result<Option<Answer>> {
        self.request(repository, &format!("{repository}/resolve/main/{}", http::escape(file)))
    }

    fn onnx_files(&self, repository: &str) -> Result<Option<Vec<String>>> {
        let Some(mut answer) = self.request(repository, &format!("api/models/{repository}"))? else { return Ok(None) };
        let body = answer.response.body_mut().read_to_vec().unwrap_or_default();
        let listing: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        Ok(listing["siblings"].as_array().map(|files| {
            let names = files.iter().filter_map(|file| file["rfilename"].as_str());
            names.filter(|name| is_onnx(name) && stays_inside(name)).map(str::to_owned).collect()
        }))
    }

    /// `None` where the hub has no such thing.
    fn request(&self, repository: &str, path: &str) -> Result<Option<Answer>> {
        let host = self.host();
        let answer = http::get(&format!("{}/{path}", self.endpoint), self.token.as_deref()).map_err(|reason| {
            Error::usage(format!(
                "{repository} is not a path, and asking {host} for it failed: {reason}. Check the network, HTTPS_PROXY and HF_ENDPOINT."
            ))
        })?;
        let status = answer.response.status();
        let advice = match status.as_u16() {
            200 => return Ok(Some(answer)),
            404 => return Ok(None),
            // The hub answers alike for a private repository and for one that does not exist.
            401 | 403 if self.token.is_none() => "Check the spelling; a private or gated repository needs HF_TOKEN.",
            401 | 403 => "Check the spelling, that HF_TOKEN is valid, and that its account may read the repository.",
            _ => "Try again later.",
        };
        Err(Error::usage(format!("{repository} is not a path, and {host} answered {status} for it. {advice}")))
    }

    /// The endpoint for messages, without any password in it.
    fn host(&self) -> &str {
        let address = self.endpoint.split_once("://").map_or(&*self.endpoint, |(_, rest)| rest);
        address.rsplit('@').next().unwrap_or(address)
    }
}

fn download(answer: Answer, name: &str, path: &Path) -> Result<()> {
    let broken =
        |reason: String| Error::usage(format!("the download of {name} {reason}. Nothing was kept; try again."));
    let body = answer.response.into_body();
    let length = body.content_length();
    let size = length.map(|length| format!(" ({})", units::bytes(length as f64))).unwrap_or_default();
    console::note(&format!("Downloading {name}{size}"));
    let mut source = fetch::progress(length).wrap_read(body.into_reader());
    let mut file = File::create(path).map_err(unwritable(path))?;
    let mut buffer = vec![0; 1 << 18];
    loop {
        match source.read(&mut buffer).map_err(|error| broken(format!("broke off: {error}")))? {
            0 => break,
            count => file.write_all(&buffer[..count]).map_err(unwritable(path))?,
        }
    }
    file.sync_all().map_err(unwritable(path))?;
    match answer.sha256 {
        Some(expected) if File::open(path).and_then(fetch::sha256).map_err(unwritable(path))? != expected => {
            Err(broken("does not have the SHA-256 that the hub gave".to_owned()))
        }
        _ => Ok(()),
    }
}

fn place(staged: &Path, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::rename(staged, path)).map_err(unwritable(path))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::usage(format!("cannot write {}: {error}. WMK_HOME moves the cache.", path.display()))
}
