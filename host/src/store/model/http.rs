//! GET requests to the hub, with the system's certificates and the proxy of the usual variables.

use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

const MAX_REDIRECTS: usize = 10;

pub struct Answer {
    pub response: Response<Body>,
    /// What the hub says that a large file's SHA-256 is. It comes with the redirect to the file's storage.
    pub sha256: Option<String>,
}

/// Follows redirects itself, since the digest comes with one, and since only `url`'s own origin may see the token.
pub fn get(url: &str, token: Option<&str>) -> Result<Answer, String> {
    let agent = agent();
    let (hub, mut url, mut sha256) = (origin(url)?, url.to_owned(), None);
    for _ in 0..=MAX_REDIRECTS {
        let here = origin(&url)?;
        if hub.starts_with("https:") && !here.starts_with("https:") {
            return Err("it redirected to an address without TLS".to_owned());
        }
        let mut request = agent.get(&url);
        // A proxy can't reach a mirror on this machine.
        if matches!(here.split(':').nth(1), Some("//localhost" | "//127.0.0.1")) {
            request = request.config().proxy(None).build();
        }
        if let Some(token) = token.filter(|_| here == hub) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = request.call().map_err(|error| error.to_string())?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let digest = header("x-linked-etag").map(|tag| tag.trim_matches('"')).filter(|tag| tag.len() == 64);
        sha256 = sha256.or(digest.map(str::to_ascii_lowercase));
        url = match header("location").filter(|_| response.status().is_redirection()) {
            None => return Ok(Answer { response, sha256 }),
            Some(to) if to.starts_with("//") => format!("{}:{to}", here.split(':').next().unwrap_or_default()),
            Some(to) if to.starts_with('/') => format!("{here}{to}"),
            Some(to) if origin(to).is_ok() => to.to_owned(),
            Some(to) => format!("{}/{to}", url.rsplit_once('/').unwrap_or_default().0),
        };
    }
    Err(format!("it redirected more than {MAX_REDIRECTS} times"))
}

/// Escapes a path for a URL, keeping its slashes.
pub fn escape(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte);
    path.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

fn origin(url: &str) -> Result<String, String> {
    let uri = url.parse::<Uri>().ok();
    match uri.as_ref().and_then(|uri| uri.scheme_str().zip(uri.authority())) {
        Some((scheme @ ("http" | "https"), authority)) => Ok(format!("{scheme}://{authority}").to_ascii_lowercase()),
        _ => Err("the address does not start with https:// or http://".to_owned()),
    }
}

fn agent() -> Agent {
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
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_per_read(Some(Duration::from_secs(120)))
        .build()
        .new_agent()
}
