//! GET requests to the hub, with the system's certificates and the proxy of the usual variables.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use ureq::http::{HeaderMap, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::{Host, Url};

use super::Hub;
use super::spec::is_commit;
use crate::system::console;

const MAX_REDIRECTS: usize = 10;
/// As many as Hugging Face's own client makes.
const MAX_RETRIES: u32 = 5;
/// A connection that is silent for this long is given up for a new one.
const STALL: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Body,
    /// The commit that the revision stands for.
    pub commit: Option<String>,
    /// What the hub says that a large file's SHA-256 is.
    pub sha256: Option<String>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        text_of(&self.headers, name)
    }

    /// Such as `401 Unauthorized, "Invalid credentials"`.
    pub fn status_with_message(&self) -> String {
        let message = self.header("x-error-message").map(|message| format!(", \"{message:.300}\""));
        format!("{}{}", self.status, message.unwrap_or_default())
    }

    /// How long the hub asks to wait. `RateLimit: "api";r=0;t=55` says that no request is left for 55 seconds.
    fn asked_pause(&self) -> Option<Duration> {
        let limits = self.header("ratelimit").filter(|_| self.status == StatusCode::TOO_MANY_REQUESTS);
        let window = |limit: &str| {
            let number = |key| limit.split(';').find_map(|part| part.trim().strip_prefix(key)?.parse::<u64>().ok());
            number("t=").filter(|_| number("r=").is_none_or(|left| left == 0))
        };
        // The hub rounds down, so one more second is sure to reach the next window.
        let window =
            limits.and_then(|limits| limits.split(',').filter_map(window).max()).map(|it| it.saturating_add(1));
        window.or_else(|| self.header("retry-after")?.parse().ok()).map(Duration::from_secs)
    }
}

/// Decides whether to try again, and waits before it.
pub struct Patience<'a> {
    hub: &'a Hub,
    retries: u32,
    last_progress: Instant,
    /// Whether the hub last said that it has had too many requests.
    pub is_rate_limited: bool,
}

impl<'a> Patience<'a> {
    pub fn new(hub: &'a Hub) -> Self {
        Self { hub, retries: 0, last_progress: Instant::now(), is_rate_limited: false }
    }

    /// Waits, unless the tries or the time are used up. The error completes `reason`.
    pub fn wait(&mut self, reason: &str, asked: Option<Duration>) -> Result<(), String> {
        let pause = asked.unwrap_or(self.hub.first_pause * (1 << self.retries));
        if pause >= self.time_left() {
            return Err(format!("{reason}, and --timeout leaves no time for another try in {} s", pause.as_secs()));
        }
        if self.retries == MAX_RETRIES {
            return Err(format!("{reason}, {} times in a row", MAX_RETRIES + 1));
        }
        console::note(&format!("{}: {reason}; trying again in {:.1} s", self.hub.host(), pause.as_secs_f64()));
        std::thread::sleep(pause);
        self.retries += 1;
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.hub.timeout.saturating_sub(self.last_progress.elapsed())
    }

    /// Gets `url` from the byte `offset` on, and tries again after a failure that may pass.
    pub fn get(&mut self, url: &Url, offset: u64) -> Result<Answer, String> {
        loop {
            let outcome = self.ask(url, offset);
            self.is_rate_limited = outcome.as_ref().is_ok_and(|it| it.status == StatusCode::TOO_MANY_REQUESTS);
            match outcome {
                Ok(answer) if matches!(answer.status.as_u16(), 408 | 429 | 500 | 502..=504) => {
                    self.wait(&format!("it answered {}", answer.status_with_message()), answer.asked_pause())?;
                }
                Ok(answer) => return Ok(answer),
                Err(Failure::Passing(reason)) => self.wait(&reason, None)?,
                Err(Failure::Lasting(reason)) => return Err(reason),
            }
        }
    }

    /// The hub refuses a token that has expired even for a public file, which needs none.
    fn ask(&self, url: &Url, offset: u64) -> Result<Answer, Failure> {
        let agent = agent(self.time_left());
        let answer = follow(&agent, url, self.hub.token.as_deref(), offset)?;
        if answer.status != StatusCode::UNAUTHORIZED || self.hub.token.is_none() {
            return Ok(answer);
        }
        let anonymous = follow(&agent, url, None, offset)?;
        if matches!(anonymous.status.as_u16(), 401 | 403) {
            return Ok(answer);
        }
        let said = answer.status_with_message();
        console::warn_once(&format!("{} refused your token ({said}), so wmk went on without it", self.hub.host()));
        Ok(anonymous)
    }
}

enum Failure {
    Passing(String),
    Lasting(String),
}

impl From<ureq::Error> for Failure {
    /// An unknown host, a refused connection or a bad certificate will be the same in a second.
    fn from(error: ureq::Error) -> Self {
        use ErrorKind::*;
        match &error {
            ureq::Error::Timeout(ureq::Timeout::Connect) => Self::Lasting("it timed out connecting".to_owned()),
            ureq::Error::Timeout(_) => Self::Passing("it timed out".to_owned()),
            ureq::Error::Io(io) if matches!(io.kind(), ConnectionReset | ConnectionAborted | UnexpectedEof) => {
                Self::Passing("it closed the connection".to_owned())
            }
            _ => Self::Lasting(error.to_string()),
        }
    }
}

/// Follows redirects itself, since the commit and the digest come with one, and only the hub may see the token.
fn follow(agent: &Agent, start: &Url, token: Option<&str>, offset: u64) -> Result<Answer, Failure> {
    let (mut url, mut commit, mut sha256) = (start.clone(), None, None);
    for _ in 0..=MAX_REDIRECTS {
        let mut request = agent.get(url.as_str());
        if is_loopback(&url) {
            request = request.config().proxy(None).build();
        }
        if let Some(token) = token.filter(|_| url.origin() == start.origin()) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let (head, body) = request.call()?.into_parts();
        let header = |name| text_of(&head.headers, name);
        let stated = header("x-repo-commit").filter(|commit| is_commit(commit));
        // The ETag of the storage behind the hub can be 64 digits too, but of another hash.
        let digest = header("x-linked-etag").or(stated.and(header("etag"))).map(|tag| tag.trim_matches('"'));
        let digest = digest.filter(|tag| tag.len() == 64 && tag.bytes().all(|byte| byte.is_ascii_hexdigit()));
        (commit, sha256) = (commit.or(stated.map(str::to_owned)), sha256.or(digest.map(str::to_ascii_lowercase)));
        let Some(location) = header("location").filter(|_| head.status.is_redirection()) else {
            return Ok(Answer { status: head.status, headers: head.headers, body, commit, sha256 });
        };
        url = url.join(location).map_err(|error| Failure::Lasting(format!("it redirected nowhere: {error}")))?;
        if url.scheme() != "https" && url.scheme() != start.scheme() {
            return Err(Failure::Lasting("it redirected to an address without TLS".to_owned()));
        }
    }
    Err(Failure::Lasting(format!("it redirected more than {MAX_REDIRECTS} times")))
}

/// A proxy can't reach a mirror on this machine.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn agent(time_left: Duration) -> Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[cfg(windows)]
    let tls = tls.provider(ureq::tls::TlsProvider::NativeTls);
    #[cfg(not(windows))]
    #[allow(deprecated, reason = "the other provider, aws-lc, adds over a minute to a first build")]
    let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("wmk/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT.min(time_left)))
        .timeout_per_read(Some(STALL.min(time_left)))
        .build()
        .new_agent()
}
