//! HTTP on behalf of one registry. Redirects are followed here, one checked hop at a time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderMap, LOCATION};
use reqwest::{Client, Response, Url};
use rustls::CertificateError;

use super::access::Access;
use super::registries::Source;
use super::unavailable::{Unavailable, UnavailableKind as Kind};
use crate::host::proxy;
use crate::host::tls::{self, Limit};
use crate::text;

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;

pub struct Transport<'a> {
    access: &'a Access,
    registry: String,
    insecure: bool,
    /// By scheme and server, since each has its own proxy and trust.
    clients: RefCell<HashMap<String, Client>>,
    resolving: Cell<bool>,
}

impl<'a> Transport<'a> {
    pub fn new(access: &'a Access, source: &Source) -> Self {
        Self {
            access,
            registry: source.reference.registry().to_string(),
            insecure: source.insecure,
            clients: RefCell::default(),
            resolving: Cell::new(false),
        }
    }

    pub async fn get(&self, mut url: Url, mut headers: HeaderMap) -> Result<Response, Unavailable> {
        for _ in 0..=MOST_REDIRECTS {
            let request = self.client(&url).await?.get(url.clone());
            let sent = request.headers(headers.clone()).send().await;
            let response = sent.map_err(|error| self.explain(&url, error))?;
            let Some(next) = redirection(&response) else {
                return Ok(response);
            };
            if next.origin() != url.origin() {
                headers.remove(AUTHORIZATION);
            }
            url = next;
        }
        let cause = format!("{} redirects without end", self.registry);
        Err(Unavailable::other(
            cause,
            "correct the registry's external URL, or its proxy",
        ))
    }

    /// Follows no redirect, since the form holds a secret.
    pub async fn post_form(&self, url: Url, form: String) -> Result<Response, Unavailable> {
        let request = self.client(&url).await?.post(url.clone()).body(form);
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        request
            .send()
            .await
            .map_err(|error| self.explain(&url, error))
    }

    /// A whole body that is expected to be small.
    pub async fn body(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, Unavailable> {
        let url = response.url().clone();
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.explain(&url, error))?
        {
            if body.len() + chunk.len() > limit {
                let (server, limit) = (server_of(&url), text::size(limit as u64));
                let cause = format!("{server} sent an answer larger than {limit}");
                return Err(Unavailable::other(
                    cause,
                    "check that it is an image registry",
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The reason to give when the caller's deadline cuts a request short.
    pub fn silence(&self) -> Unavailable {
        if self.resolving.get() {
            return no_dns(&self.registry, "the name server does not answer");
        }
        unreachable(&self.registry, "no answer in time")
    }

    async fn client(&self, url: &Url) -> Result<Client, Unavailable> {
        let server = server_of(url);
        let key = format!("{}://{server}", url.scheme());
        if let Some(client) = self.clients.borrow().get(&key) {
            return Ok(client.clone());
        }
        if url.scheme() != "https" && !(url.scheme() == "http" && self.insecure) {
            let cause = format!("{} sends us on to {key}, which is not HTTPS", self.registry);
            return Err(self.plain_http(cause, &self.registry));
        }

        let is_marked = self.is_registry(url) || self.access.registries.is_insecure(&server);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let unverified_host = (self.insecure && is_marked).then_some(host);
        let folder = if self.is_registry(url) {
            &self.registry
        } else {
            &server
        };
        let tls = self
            .access
            .trust
            .config(&self.registry, folder, unverified_host)?;
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("pilotlight/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .read_timeout(SILENCE_LIMIT)
            .no_proxy();
        match proxy_for(url) {
            Some(proxy) => {
                builder = builder.proxy(reqwest::Proxy::all(proxy).map_err(|_| {
                    let fix = "write HTTPS_PROXY and HTTP_PROXY as http://HOST:PORT";
                    Unavailable::other("the proxy variable does not hold a URL", fix)
                })?);
            }
            None => self.resolve(host).await?,
        }
        let client = builder.build().map_err(|error| self.explain(url, error))?;
        self.clients.borrow_mut().insert(key, client.clone());
        Ok(client)
    }

    /// Looked up apart from connecting, so that a silent name server is not taken for a firewall.
    async fn resolve(&self, host: &str) -> Result<(), Unavailable> {
        self.resolving.set(true);
        let found = tokio::net::lookup_host((host, 0)).await;
        self.resolving.set(false);
        match found {
            Ok(_) => Ok(()),
            Err(error) => {
                let cause = text::root_cause(&error);
                Err(no_dns(host, cause.rsplit(": ").next().unwrap_or_default()))
            }
        }
    }

    fn is_registry(&self, url: &Url) -> bool {
        let own = Url::parse(&format!("{}://{}", url.scheme(), self.registry));
        own.is_ok_and(|own| own.origin() == url.origin())
    }

    /// Names the server and never the URL, whose query may be a signed grant.
    pub fn explain(&self, url: &Url, error: reqwest::Error) -> Unavailable {
        let error = error.without_url();
        let server = if self.is_registry(url) {
            self.registry.clone()
        } else {
            server_of(url)
        };
        match tls::error_within(&error) {
            Some(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => {
                self.plain_http(format!("{server} speaks plain HTTP, not TLS"), &server)
            }
            Some(error @ rustls::Error::InvalidCertificate(flaw)) => {
                self.untrusted(&server, flaw, Limit::behind(error))
            }
            Some(other) => Unavailable::other(
                format!("TLS with {server} failed: {other}"),
                format!(
                    "check its TLS settings; a client certificate goes in {}",
                    self.access.trust.folder_of(&server).display()
                ),
            ),
            None => {
                let cause = if error.is_timeout() {
                    "no answer in time".to_string()
                } else {
                    text::root_cause(&error)
                };
                match proxy_for(url).as_deref().map(proxy::without_credentials) {
                    Some(proxy) if error.is_dns() => no_dns(&format!("proxy {proxy}"), &cause),
                    Some(proxy) => unreachable(&format!("{server} through proxy {proxy}"), &cause),
                    None if error.is_dns() => no_dns(&server, &cause),
                    None => unreachable(&server, &cause),
                }
            }
        }
    }

    fn plain_http(&self, cause: String, registry: &str) -> Unavailable {
        let name = format!(
            "zz-insecure-{}.conf",
            registry.replace([':', '[', ']'], "-")
        );
        let fix = format!(
            "if that is intended, put these lines in {}:\n{}",
            self.access.drop_in_folder.join(name).display(),
            self.access.registries.insecure_drop_in(registry).trim_end()
        );
        Unavailable::new(Kind::PlainHttp, cause, fix)
    }

    fn untrusted(
        &self,
        server: &str,
        flaw: &CertificateError,
        limit: Option<Limit>,
    ) -> Unavailable {
        use CertificateError::*;
        let ca_file = self.access.trust.folder_of(server).join("ca.crt");
        let add_ca = format!("put the certificate of its CA in {}", ca_file.display());
        let check_dates = "check this host's clock, or renew the certificate";
        let (flaw, fix) = match flaw {
            Expired | ExpiredContext { .. } => ("has expired".into(), check_dates),
            NotValidYet | NotValidYetContext { .. } => ("is not valid yet".into(), check_dates),
            NotValidForName | NotValidForNameContext { .. } => (
                "is for another name".into(),
                "use a name that is among its subject alternative names, or issue a new one",
            ),
            UnknownIssuer | BadSignature => ("is signed by an unknown CA".into(), add_ca.as_str()),
            _ if limit == Some(Limit::AuthorityAsServer) => {
                ("is self-signed, or a CA's own".into(), add_ca.as_str())
            }
            _ if limit == Some(Limit::Version1) => (
                "is of version 1, which cannot name a server".into(),
                "issue one with a subject alternative name, or mark the registry insecure",
            ),
            _ if limit == Some(Limit::Signature) => (
                "is signed in a way that pilotlight lacks, such as by a P-521 key".into(),
                Limit::Signature.fix(),
            ),
            other => (format!("is not trusted: {other}"), add_ca.as_str()),
        };
        let cause = format!("the certificate of {server} {flaw}");
        Unavailable::new(Kind::UntrustedCertificate, cause, fix)
    }
}

/// `host[:port]`.
pub fn server_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_string(),
    }
}

fn proxy_for(url: &Url) -> Option<String> {
    let origin = format!("{}://{}", url.scheme(), server_of(url));
    proxy::from_environment(&origin.parse().ok()?)
}

fn redirection(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

fn no_dns(name: &str, cause: &str) -> Unavailable {
    Unavailable::new(
        Kind::NoDns,
        format!("cannot resolve {name}: {cause}"),
        "check the name, and /etc/resolv.conf or /etc/hosts",
    )
}

pub fn unreachable(server: &str, cause: &str) -> Unavailable {
    Unavailable::new(
        Kind::Unreachable,
        format!("cannot get an answer from {server}: {cause}"),
        "check that it runs on that port, and any firewall, HTTPS_PROXY or NO_PROXY on the way",
    )
}
