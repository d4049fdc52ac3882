//! Calls to one API server, each with a deadline. The only call that is repeated behind the
//! caller's back is one that was turned away before its credentials were replaced.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;
use tokio::time::Instant;

use super::ApiError;
use super::kubeconfig::Kubeconfig;
use super::session::{Connection, Session};
use crate::host::proxy;
use crate::{text, trace};

const JSON: &str = "application/json";
const USER_AGENT: &str = concat!("pilotlight/", env!("CARGO_PKG_VERSION"));
const MAX_REPLY_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Api {
    session: Rc<Session>,
    url: Uri,
    deadline: Duration,
    is_dry_run: bool,
}

pub struct Reply {
    pub body: Bytes,
    /// From `Warning` headers: unknown fields, deprecated versions.
    pub warnings: Vec<String>,
    /// The server's clock, from the `Date` header.
    pub date: Option<jiff::Timestamp>,
}

impl Reply {
    pub fn json(&self) -> Result<Value, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| ApiError::broken("the reply is not JSON"))
    }
}

impl Api {
    /// A client whose credentials never change.
    pub fn new(config: kube::Config, deadline: Duration) -> Result<Self, String> {
        Self::start(config, None, deadline)
    }

    pub(super) fn following(kubeconfig: &Kubeconfig, deadline: Duration) -> Result<Self, String> {
        Self::start(kubeconfig.config.clone(), Some(kubeconfig), deadline)
    }

    /// Connecting gets part of `deadline`, so that an unreachable host is told from a slow one.
    fn start(
        config: kube::Config,
        origin: Option<&Kubeconfig>,
        deadline: Duration,
    ) -> Result<Self, String> {
        let connect_timeout = deadline.mul_f32(0.8).min(Duration::from_secs(10));
        Ok(Self {
            url: config.cluster_url.clone(),
            session: Rc::new(Session::new(config, origin, connect_timeout)?),
            deadline,
            is_dry_run: false,
        })
    }

    /// A client whose every write the server only judges, and does not store.
    pub fn dry_run(&self) -> Self {
        Self {
            is_dry_run: true,
            ..self.clone()
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// The same server name, trust and credentials at another address, without any proxy.
    pub fn at(&self, address: std::net::SocketAddr, deadline: Duration) -> Result<Self, String> {
        let mut config = self.session.current().config.clone();
        config
            .tls_server_name
            .get_or_insert_with(|| self.host().into());
        config.cluster_url = format!("https://{address}")
            .parse()
            .map_err(|_| "not an address")?;
        config.proxy_url = None;
        config.accept_invalid_certs = false;
        Ok(Self {
            is_dry_run: self.is_dry_run,
            ..Self::new(config, deadline)?
        })
    }

    pub fn url(&self) -> &Uri {
        &self.url
    }

    pub fn host(&self) -> &str {
        proxy::host_of(self.url())
    }

    pub fn port(&self) -> u16 {
        proxy::port_of(self.url())
    }

    /// `HOST:PORT`, for messages. A proxy is named, since a failure may be the proxy's.
    pub fn address(&self) -> String {
        let address = format!("{}:{}", self.url().host().unwrap_or_default(), self.port());
        match &self.session.current().config.proxy_url {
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
        self.call(Method::GET, path, accept, Bytes::new()).await
    }

    /// `None` if the server says that there is no such object.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_served() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Reply, ApiError> {
        self.write(Method::POST, path, JSON, body.into()).await
    }

    /// The reply may hold only the object's metadata, which spares both sides the rest.
    pub async fn post_briefly(&self, path: &str, body: Bytes) -> Result<Reply, ApiError> {
        let accept = metadata_as("PartialObjectMetadata");
        self.write(Method::POST, path, &accept, body).await
    }

    pub async fn put(&self, path: &str, body: impl Into<Bytes>) -> Result<Reply, ApiError> {
        self.write(Method::PUT, path, JSON, body.into()).await
    }

    /// `path` may carry a query, such as `?gracePeriodSeconds=0`. A missing object is a 404.
    pub async fn delete(&self, path: &str) -> Result<Reply, ApiError> {
        self.call(Method::DELETE, path, JSON, Bytes::new()).await
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Bytes,
    ) -> Result<Reply, ApiError> {
        let path = with_parameter(path, "fieldManager=pilotlight");
        let reply = self.call(method, &path, accept, body).await?;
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
        accept: &str,
        body: Bytes,
    ) -> Result<Reply, ApiError> {
        let path = if self.is_dry_run && method != Method::GET {
            &with_parameter(path, "dryRun=All")
        } else {
            path
        };
        let call = Call {
            method,
            path,
            accept,
            body,
        };
        self.within_deadline(&call, async {
            let (head, body) = self.open(&call).await?.into_parts();
            Ok(Reply {
                body: collect(body).await?,
                warnings: warnings(&head.headers),
                date: date(&head.headers),
            })
        })
        .await
    }

    /// A reply whose body the caller reads at its own pace.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let call = Call {
            method: Method::GET,
            path,
            accept,
            body: Bytes::new(),
        };
        let response = self.within_deadline(&call, self.open(&call)).await?;
        Ok(response.into_body())
    }

    async fn within_deadline<T>(
        &self,
        call: &Call<'_>,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let started = Instant::now();
        let Ok(result) = tokio::time::timeout(self.deadline, work).await else {
            call.trace(&self.url, "no reply", started);
            return Err(ApiError::timed_out(self.deadline));
        };
        result
    }

    async fn open(&self, call: &Call<'_>) -> Result<Response<Body>, ApiError> {
        let connection = self.session.for_call().await;
        let error = match call.send(&connection).await {
            Err(error) if error.is_about_credentials() => error,
            other => return other,
        };
        let is_unauthenticated = error.code() == Some(401);
        match self
            .session
            .after_refusal(&connection, is_unauthenticated)
            .await
        {
            Ok(Some(renewed)) => call.send(&renewed).await,
            Ok(None) => Err(error),
            // A 403 is mostly about the object, and its text is read for what is missing.
            Err(_) if error.code() == Some(403) => Err(error),
            Err(flaw) => Err(error.with_remark(&flaw)),
        }
    }
}

struct Call<'a> {
    method: Method,
    path: &'a str,
    accept: &'a str,
    body: Bytes,
}

impl Call<'_> {
    async fn send(&self, connection: &Connection) -> Result<Response<Body>, ApiError> {
        let request = Request::builder()
            .method(&self.method)
            .uri(self.path)
            .header(header::ACCEPT, self.accept)
            .header(header::USER_AGENT, USER_AGENT);
        let request = match self.body.is_empty() {
            true => request.body(Body::empty()),
            false => (request.header(header::CONTENT_TYPE, JSON)).body(self.body.clone().into()),
        };
        let request = request.map_err(ApiError::broken)?;
        let (server, started) = (&connection.config.cluster_url, Instant::now());
        let sent = connection.client.send(request).await;
        let response = sent
            .map_err(|error| ApiError::from_transport(&error))
            .inspect_err(|error| self.trace(server, error, started))?;
        self.trace(server, response.status(), started);
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = retry_after.map(|seconds: u64| Duration::from_secs(seconds.min(120)));
        let body = collect(body).await?;
        let mut error = ApiError::from_reply(head.status.as_u16(), retry_after, &body);
        if let ApiError::Refused(refusal) = &mut error {
            refusal.warnings = warnings(&head.headers);
        }
        Err(error)
    }

    /// Never a header or a body, not even a refusal's, which may quote a Secret.
    fn trace(&self, server: &Uri, outcome: impl std::fmt::Display, started: Instant) {
        trace::debug(|| {
            let server = server.authority().map_or("", |name| name.as_str());
            let (method, path, took) = (&self.method, self.path, started.elapsed().as_millis());
            format!("{method} {server}{path}: {outcome} in {took} ms")
        });
    }
}

/// The `Accept` header that asks for metadata alone, in this form, and else for whole objects.
pub(super) fn metadata_as(form: &str) -> String {
    [JSON, ";as=", form, ";g=meta.k8s.io;v=v1,", JSON].concat()
}

fn with_parameter(path: &str, parameter: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    format!("{path}{separator}{parameter}")
}

async fn collect(body: Body) -> Result<Bytes, ApiError> {
    let collected = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(collected
        .map_err(|error| ApiError::from_transport(&*error))?
        .to_bytes())
}

fn date(headers: &HeaderMap) -> Option<jiff::Timestamp> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    parser.parse_timestamp(headers.get(header::DATE)?).ok()
}

/// A header reads `299 - "text"`.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let texts = headers
        .get_all(header::WARNING)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    texts
        .filter_map(|text| serde_json::from_str(&text[text.find('"')?..]).ok())
        .collect()
}
