//! GET requests, with retries and limits.

use std::{
    collections::HashMap,
    env,
    io::{self, ErrorKind, Read, Write},
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use ureq::{
    Agent, Error,
    tls::{RootCerts, TlsConfig},
    unversioned::{
        resolver::DefaultResolver,
        transport::{Connector as _, DefaultConnector},
    },
};
use url::{Origin, Url};

use super::stall::StallLimit;

const TIMEOUT_VARIABLE: &str = "KCOMPAT_HTTP_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// The waits before the second and the third attempt.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(1500)];

/// Is told of each download's name and size, if that is known.
pub type OnProgress = fn(&str, Option<u64>) -> Tracker;
/// Is told how many bytes have come, and is dropped at the end.
pub type Tracker = Box<dyn Fn(u64)>;

/// What is known of a file's size in bytes.
#[derive(Clone, Copy)]
pub enum Size {
    Exactly(u64),
    AtMost(u64),
}

enum Failure {
    Missing,
    /// The host could not be reached.
    Unreachable(String),
    /// Another attempt may succeed.
    Passing(String),
    Lasting(String),
}

pub struct Http {
    agent: Agent,
    timeout: Duration,
    is_offline: bool,
    on_progress: OnProgress,
    /// The mirrors that the user named, with their passwords. Only these may be plain HTTP.
    mirrors: Mutex<HashMap<Origin, Url>>,
    /// The hosts that could not be reached, and why. They are not tried again.
    unreachable: Mutex<HashMap<Origin, String>>,
}

impl Http {
    /// Does not touch the network.
    pub fn new(is_offline: bool, on_progress: OnProgress) -> Result<Self> {
        let timeout = match env::var(TIMEOUT_VARIABLE)
            .ok()
            .filter(|text| !text.is_empty())
        {
            Some(text) => (text.trim().parse().ok())
                .filter(|seconds| (0.1..=86_400.0).contains(seconds))
                .map(Duration::from_secs_f64)
                .with_context(|| format!("{TIMEOUT_VARIABLE} is not a number of seconds"))?,
            None => DEFAULT_TIMEOUT,
        };
        #[allow(
            deprecated,
            reason = "ring has no post-quantum algorithms, but needs only a C compiler"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("kcompat/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout));
        let connector = DefaultConnector::new().chain(StallLimit(timeout));
        Ok(Self {
            agent: Agent::with_parts(config.build(), connector, DefaultResolver::default()),
            timeout,
            is_offline,
            on_progress,
            mirrors: Mutex::default(),
            unreachable: Mutex::default(),
        })
    }

    pub fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// Notes that the user named `mirror`, and returns it without its user and password, which
    /// must not get into messages or the cache.
    pub fn add_mirror(&self, mirror: Url) -> Url {
        let mut public = mirror.clone();
        let _ = (public.set_username(""), public.set_password(None));
        let mut mirrors = self.mirrors.lock().unwrap_or_else(PoisonError::into_inner);
        let known = mirrors.entry(mirror.origin()).or_insert(public.clone());
        if mirror != public {
            *known = mirror;
        }
        public
    }

    /// Returns a file of at most `limit` bytes, or `None` if the server does not have it.
    pub fn get(&self, url: &Url, limit: u64) -> Result<Option<Vec<u8>>> {
        self.download(url, Size::AtMost(limit), || Ok(Vec::new()))
    }

    /// Like [`Self::get`], but each attempt writes to an output that `create` makes for it.
    pub fn download<W: Write>(
        &self,
        url: &Url,
        size: Size,
        create: impl Fn() -> io::Result<W>,
    ) -> Result<Option<W>> {
        ensure!(
            !self.is_offline,
            "{url} is not in the cache; run once without --offline"
        );
        let unreachable = || {
            self.unreachable
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            if let Some(cause) = unreachable().get(&url.origin()) {
                bail!(
                    "cannot connect to {}: {cause}",
                    url.origin().ascii_serialization()
                );
            }
            let mut output = create().context("cannot create a file to download to")?;
            log::info!("downloading {url}");
            match (self.attempt(url, size, &mut output), pauses.next()) {
                (Ok(()), _) => return Ok(Some(output)),
                (Err(Failure::Missing), _) => return Ok(None),
                (Err(Failure::Unreachable(cause) | Failure::Passing(cause)), Some(pause)) => {
                    log::info!("{url}: {cause}; trying again");
                    thread::sleep(pause);
                }
                (Err(Failure::Unreachable(cause)), None) => {
                    let advice = "check the network and the proxy variables, or use the cache with --offline";
                    unreachable().insert(url.origin(), format!("{cause}; {advice}"));
                }
                (Err(Failure::Passing(cause)), None) => {
                    bail!(
                        "cannot download {url}: {cause}, in {} attempts",
                        PAUSES.len() + 1
                    )
                }
                (Err(Failure::Lasting(cause)), _) => bail!("cannot download {url}: {cause}"),
            }
        }
    }

    fn attempt(&self, url: &Url, size: Size, output: &mut impl Write) -> Result<(), Failure> {
        let (mut address, mut allows_http) = (url.clone(), false);
        let mirrors = self.mirrors.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(mirror) = mirrors.get(&url.origin()) {
            let _ = (
                address.set_username(mirror.username()),
                address.set_password(mirror.password()),
            );
            allows_http = url.scheme() == "http";
        }
        drop(mirrors);
        let request = self
            .agent
            .get(address.as_str())
            .config()
            .https_only(!allows_http);
        let response = request
            .build()
            .call()
            .map_err(|error| self.classify(error))?;
        let status = response.status();
        match status.as_u16() {
            200 => {}
            404 | 410 => return Err(Failure::Missing),
            408 | 429 | 500.. => {
                return Err(Failure::Passing(format!("the server answered {status}")));
            }
            _ => return Err(Failure::Lasting(format!("the server answered {status}"))),
        }
        let (Size::Exactly(limit) | Size::AtMost(limit)) = size;
        let name = url.path().rsplit('/').next().unwrap_or_default();
        let total = response.body().content_length();
        let tracker = (self.on_progress)(name, total);
        let len = self.copy(response.into_body().into_reader(), output, limit, &tracker)?;
        match size {
            Size::Exactly(size) if len < size => Err(Failure::Passing(format!(
                "the download was cut short at {len} of {size} bytes"
            ))),
            Size::Exactly(size) if len > size => Err(Failure::Lasting(format!(
                "it is larger than the {size} bytes that the index says, so its checksum is wrong"
            ))),
            Size::AtMost(limit) if len > limit => Err(Failure::Lasting(format!(
                "it is larger than {} MiB, the limit for such a file",
                limit >> 20
            ))),
            _ => Ok(()),
        }
    }

    /// Copies until the end, or until it is past `limit`, and returns the length so far.
    fn copy(
        &self,
        mut body: impl Read,
        output: &mut impl Write,
        limit: u64,
        tracker: &Tracker,
    ) -> Result<u64, Failure> {
        let (mut chunk, mut len) = (Vec::new(), 0);
        while len <= limit {
            chunk.clear();
            if let Err(error) = body.by_ref().take(1 << 16).read_to_end(&mut chunk) {
                let len = len + chunk.len() as u64;
                return Err(Failure::Passing(match Error::from(error) {
                    Error::Timeout(_) => {
                        format!("the download stalled at {len} bytes: {}", self.silence())
                    }
                    error => format!("the download was cut short at {len} bytes ({error})"),
                }));
            }
            if chunk.is_empty() {
                break;
            }
            if len == 0 && is_web_page(&chunk) {
                let cause =
                    "the answer is an HTML page, as from a proxy, a login or a wrong mirror URL";
                return Err(Failure::Lasting(cause.to_owned()));
            }
            let written = output.write_all(&chunk);
            written.map_err(|error| Failure::Lasting(format!("cannot save it: {error}")))?;
            len += chunk.len() as u64;
            tracker(len);
        }
        Ok(len)
    }

    fn classify(&self, error: Error) -> Failure {
        match error {
            Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => {
                Failure::Unreachable(self.silence())
            }
            Error::Timeout(_) => {
                Failure::Passing(format!("the server stalled: {}", self.silence()))
            }
            Error::Io(error) => match error.kind() {
                // This is how rustls refuses a certificate.
                ErrorKind::InvalidData => Failure::Lasting(format!("TLS failed: {error}")),
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                    Failure::Passing(format!("the server closed the connection ({error})"))
                }
                _ => Failure::Unreachable(error.to_string()),
            },
            Error::HostNotFound | Error::ConnectionFailed | Error::ConnectProxyFailed(_) => {
                Failure::Unreachable(error.to_string())
            }
            Error::RequireHttpsOnly(_) => Failure::Lasting(
                "it leads to plain HTTP, which is only for a mirror that you name so".to_owned(),
            ),
            error => Failure::Lasting(error.to_string()),
        }
    }

    fn silence(&self) -> String {
        format!("timed out after {:?} of silence", self.timeout)
    }
}

fn is_web_page(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    ["<!doctype html", "<html"].iter().any(|tag| {
        (start.get(..tag.len())).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    })
}
