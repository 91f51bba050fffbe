//! The variables and files that Hugging Face's own tools are set up with.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};

const USUAL_HOST: &str = "huggingface.co";
const OFFLINE_VARIABLES: [&str; 2] = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];

#[derive(Clone)]
pub struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    /// The flag or variable that forbids the network, if one does.
    pub offline: Option<&'static str>,
    /// Hugging Face's own cache, which wmk only reads.
    pub shared_cache: Option<PathBuf>,
    /// How long a request may go without progress, over all its tries.
    pub timeout: Duration,
    /// The wait before the second try. It doubles each time.
    pub first_pause: Duration,
}

impl Hub {
    pub fn from_environment(offline: bool, timeout: Duration) -> Self {
        Self::from_variables(|name| std::env::var(name).ok(), offline, timeout)
    }

    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>, offline: bool, timeout: Duration) -> Self {
        let variable = |name| lookup(name).and_then(trimmed);
        let is_on = |name| variable(name).is_some_and(|on| matches!(&*on.to_lowercase(), "1" | "true" | "on" | "yes"));
        let path = |name| {
            let text = shellexpand::env_with_context_no_errors(&variable(name)?, &lookup).into_owned();
            text.strip_prefix("~/").map_or(Some(PathBuf::from(&text)), |rest| Some(std::env::home_dir()?.join(rest)))
        };
        let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let saved_token = || trimmed(fs::read_to_string(path("HF_TOKEN_PATH").or_else(|| in_home("token"))?).ok()?);
        let saved_token = || saved_token().filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| format!("https://{USUAL_HOST}")),
            token: variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token),
            offline: offline.then_some("--offline").or_else(|| OFFLINE_VARIABLES.into_iter().find(|&name| is_on(name))),
            shared_cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).or_else(|| in_home("hub")),
            timeout,
            first_pause: Duration::from_millis(500),
        }
    }

    /// The address of `segments` below the endpoint. Each is escaped, its slashes too.
    pub fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Result<url::Url> {
        let endpoint = url::Url::parse(&self.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = endpoint.ok_or_else(|| {
            Error::usage("HF_ENDPOINT is not an address that starts with https:// or http://")
                .advise("Correct it, or unset it.")
        })?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }

    pub fn is_usual(&self) -> bool {
        self.host().eq_ignore_ascii_case(USUAL_HOST)
    }

    /// The endpoint for messages, without any password in it.
    pub fn host(&self) -> &str {
        let address = self.endpoint.split_once("://").map_or(&*self.endpoint, |(_, rest)| rest);
        address.rsplit('@').next().unwrap_or(address).trim_end_matches('/')
    }
}

/// Without the line end, or the byte-order mark, that an editor adds to a token's file.
fn trimmed(text: String) -> Option<String> {
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}
