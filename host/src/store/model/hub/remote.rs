//! A repository on the hub, held at one commit from the first answer that names it.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use super::download::Download;
use super::http::{Answer, Patience};
use super::spec::is_commit;
use super::{Hub, HubSpec};
use crate::store::model::stays_inside;

pub struct Remote<'a> {
    hub: &'a Hub,
    spec: &'a HubSpec,
    /// Stays `None` with a mirror that doesn't tell.
    pub commit: Option<String>,
    /// Whether the hub could be reached.
    pub has_answered: bool,
}

impl<'a> Remote<'a> {
    pub fn new(hub: &'a Hub, spec: &'a HubSpec) -> Self {
        Self { hub, spec, commit: spec.commit(), has_answered: false }
    }

    /// Starts a file's download. `None` if the repository has no such file.
    pub fn open(&mut self, file: &str) -> Result<Option<Answer>> {
        let answer = self.request(&self.file_url(file)?)?;
        self.commit = self.commit.take().or_else(|| answer.as_ref()?.commit.clone());
        Ok(answer)
    }

    /// Finishes the download that [`Self::open`] started, into `folder`.
    pub fn save(&self, file: &str, answer: Answer, folder: &Path) -> Result<PathBuf> {
        let name = format!("{}:{file}", self.spec.repository);
        Download { hub: self.hub, url: self.file_url(file)?, name }.save(answer, folder)
    }

    /// The names of all its files.
    pub fn files(&mut self) -> Result<Vec<String>> {
        let revision = self.commit.as_deref().or(self.spec.revision.as_deref());
        let at_revision = revision.into_iter().flat_map(|revision| ["revision", revision]);
        let url =
            self.hub.url(["api", "models"].into_iter().chain(self.spec.repository.split('/')).chain(at_revision))?;
        let body = self.request(&url)?.and_then(|mut answer| answer.body.read_to_vec().ok()).unwrap_or_default();
        let listing: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let files = listing["siblings"].as_array().ok_or_else(|| self.not_found())?;
        let commit = listing["sha"].as_str().filter(|commit| is_commit(commit));
        self.commit = self.commit.take().or(commit.map(str::to_owned));
        let names = files.iter().filter_map(|file| file["rfilename"].as_str());
        Ok(names.filter(|name| stays_inside(name)).map(str::to_owned).collect())
    }

    fn file_url(&self, file: &str) -> Result<url::Url> {
        let revision = self.commit.as_deref().unwrap_or(self.spec.revision_or_main());
        self.hub.url(self.spec.repository.split('/').chain(["resolve", revision]).chain(file.split('/')))
    }

    /// `None` where the hub has no such thing.
    fn request(&mut self, url: &url::Url) -> Result<Option<Answer>> {
        const LOG_IN: &str = "run `hf auth login` or set HF_TOKEN";
        let (host, repository) = (self.hub.host(), &self.spec.repository);
        let mut patience = Patience::new(self.hub);
        let answer = patience.get(url, 0).map_err(|reason| {
            let advice = match patience.is_rate_limited {
                true => format!("The hub limits requests. Wait a few minutes, or for a higher limit {LOG_IN}."),
                false => "Check the network, HTTPS_PROXY and HF_ENDPOINT.".to_owned(),
            };
            Error::usage(format!("{repository} is not a path, and asking {host} for it failed: {reason}"))
                .advise(format!("{advice} --offline uses what is already downloaded."))
        })?;
        self.has_answered = true;
        let advice = match (answer.status.as_u16(), answer.header("x-error-code"), &self.hub.token) {
            (200, ..) => return Ok(Some(answer)),
            (_, Some("GatedRepo"), token) => {
                let next =
                    if token.is_some() { "with your token's account".to_owned() } else { format!("then {LOG_IN}") };
                return Err(Error::usage(format!("{repository} is gated: its owner must grant you access"))
                    .advise(format!("Accept its terms at {host}/{repository}, {next}.")));
            }
            (404, Some("RevisionNotFound"), _) => {
                let revision = self.spec.revision_or_main();
                return Err(Error::usage(format!("{repository} has no revision `{revision}`"))
                    .advise("Give one of its branches, tags or commits."));
            }
            (404, ..) => return Ok(None),
            // The hub answers alike for a private repository and for one that does not exist.
            (401 | 403, _, None) => format!("Check the spelling. For a private or gated repository, {LOG_IN}."),
            (401 | 403, ..) => {
                "Check the spelling, and that your token (HF_TOKEN, or the saved one) may read it and hasn't expired."
                    .to_owned()
            }
            _ => "Try again later.".to_owned(),
        };
        let message =
            format!("{repository} is not a path, and {host} answered {} for it", answer.status_with_message());
        Err(Error::usage(message).advise(advice))
    }

    fn not_found(&self) -> Error {
        let (host, repository) = (self.hub.host(), &self.spec.repository);
        let revision = self.spec.revision.as_ref().map(|name| format!(", no revision `{name}`")).unwrap_or_default();
        let file = self.spec.file.as_deref().unwrap_or("ONNX model");
        Error::usage(format!(
            "{repository} is not a path, and {host} has no such repository{revision} or no {file} in it"
        ))
        .advise("Check the spelling.")
    }
}
