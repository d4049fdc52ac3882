//! Calls to one API server, each with a deadline and none repeated behind the caller's back.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;

use super::{ApiError, Link};
use crate::host::proxy;
use crate::{duration, text};

const JSON: &str = "application/json";
const MAX_REPLY_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    config: Rc<kube::Config>,
    deadline: Duration,
}

pub struct Reply {
    pub body: Bytes,
    /// From `Warning` headers: unknown fields, deprecated versions.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn json(&self) -> Result<Value, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| ApiError::broken("the reply is not JSON"))
    }
}

impl Api {
    /// Connecting gets part of `deadline`, so that an unreachable host is told from a slow one.
    pub fn new(config: kube::Config, deadline: Duration) -> Result<Self, String> {
        let connect_timeout = deadline.mul_f32(0.8).min(Duration::from_secs(10));
        let client = super::connection::client(&config, connect_timeout)?;
        Ok(Self {
            client,
            config: Rc::new(config),
            deadline,
        })
    }

    /// The same server name, trust and credentials at another address, without any proxy.
    pub fn at(&self, address: std::net::SocketAddr, deadline: Duration) -> Result<Self, String> {
        let mut config = kube::Config::clone(&self.config);
        config
            .tls_server_name
            .get_or_insert_with(|| self.host().into());
        config.cluster_url = format!("https://{address}")
            .parse()
            .map_err(|_| "not an address")?;
        config.proxy_url = None;
        config.accept_invalid_certs = false;
        Self::new(config, deadline)
    }

    pub fn url(&self) -> &Uri {
        &self.config.cluster_url
    }

    pub fn host(&self) -> &str {
        proxy::host_of(self.url())
    }

    pub fn port(&self) -> u16 {
        self.url().port_u16().unwrap_or(443)
    }

    /// `HOST:PORT`, for messages. A proxy is named, since a failure may be the proxy's.
    pub fn address(&self) -> String {
        let address = format!("{}:{}", self.url().host().unwrap_or_default(), self.port());
        match &self.config.proxy_url {
            Some(url) => format!(
                "{address} (through the proxy {})",
                proxy::without_credentials(&url.to_string())
            ),
            None => address,
        }
    }

    pub(super) fn deadline(&self) -> Duration {
        self.deadline
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.get_as(path, JSON).await?.json()
    }

    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Reply, ApiError> {
        self.call(Method::GET, path, (header::ACCEPT, accept), Bytes::new())
            .await
    }

    /// `None` if the server says that there is no such object.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_served() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Reply, ApiError> {
        self.write(Method::POST, path, body.into()).await
    }

    pub async fn put(&self, path: &str, body: impl Into<Bytes>) -> Result<Reply, ApiError> {
        self.write(Method::PUT, path, body.into()).await
    }

    async fn write(&self, method: Method, path: &str, body: Bytes) -> Result<Reply, ApiError> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}fieldManager=pilotlight");
        let reply = self
            .call(method, &path, (header::CONTENT_TYPE, JSON), body)
            .await?;
        // A middlebox may answer 200 with a page of its own, and then nothing was stored.
        match serde_json::from_slice::<&serde_json::value::RawValue>(&reply.body) {
            Ok(object) if object.get().starts_with('{') => Ok(reply),
            _ => Err(ApiError::broken("the reply is not JSON")),
        }
    }

    /// Succeeds if /readyz does; a refusal's message names the checks that fail.
    pub async fn ready(&self) -> Result<(), ApiError> {
        match self.get_as("/readyz", "*/*").await {
            Ok(reply) if reply.body.trim_ascii() == b"ok" => Ok(()),
            Ok(_) => Err(ApiError::broken(
                "what answers is not a Kubernetes API server",
            )),
            Err(ApiError::Refused(mut refusal)) => {
                let failing = refusal.failing_checks();
                if !failing.is_empty() {
                    refusal.message = format!("/readyz fails: {}", text::some_of(failing, 4));
                }
                Err(ApiError::Refused(refusal))
            }
            Err(error) => Err(error),
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        header: (header::HeaderName, &str),
        body: Bytes,
    ) -> Result<Reply, ApiError> {
        self.within_deadline(async {
            let (head, body) = self.open(method, path, header, body).await?.into_parts();
            Ok(Reply {
                body: collect(body).await?,
                warnings: warnings(&head.headers),
            })
        })
        .await
    }

    /// A reply whose body the caller reads at its own pace.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let opening = self.open(Method::GET, path, (header::ACCEPT, accept), Bytes::new());
        Ok(self.within_deadline(opening).await?.into_body())
    }

    async fn within_deadline<T>(
        &self,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        tokio::time::timeout(self.deadline, call)
            .await
            .unwrap_or_else(|_| {
                let detail = format!("no reply within {}", duration::show(self.deadline));
                Err(ApiError::Link {
                    link: Link::Broken,
                    detail,
                })
            })
    }

    async fn open(
        &self,
        method: Method,
        path: &str,
        header: (header::HeaderName, &str),
        body: Bytes,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header.0, header.1)
            .header(
                header::USER_AGENT,
                concat!("pilotlight/", env!("CARGO_PKG_VERSION")),
            )
            .body(if body.is_empty() {
                Body::empty()
            } else {
                Body::from(body)
            })
            .map_err(ApiError::broken)?;
        let response = self
            .client
            .send(request)
            .await
            .map_err(|error| ApiError::from_transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = retry_after.map(|seconds: u64| Duration::from_secs(seconds.min(120)));
        Err(ApiError::from_reply(
            head.status.as_u16(),
            retry_after,
            &collect(body).await?,
        ))
    }
}

async fn collect(body: Body) -> Result<Bytes, ApiError> {
    let collected = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(collected
        .map_err(|error| ApiError::from_transport(&*error))?
        .to_bytes())
}

/// A header reads `299 - "text"`.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let texts = headers
        .get_all(header::WARNING)
        .iter()
        .filter_map(|value| value.to_str().ok());
    texts
        .filter_map(|text| serde_json::from_str(&text[text.find('"')?..]).ok())
        .collect()
}
