//! A plain JSON client for the API server. It shares no code with the client under test.

use std::io;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use crate::mock::Incoming;
use crate::objects::{collection_of, path_of};
use crate::pki::{Authority, Identity, tls_provider};
use crate::wait::{PATIENCE, until};

#[derive(Debug)]
pub struct Reply {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// A body that is not JSON comes as a string.
    pub body: Value,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn success(self) -> Value {
        assert!(
            self.is_success(),
            "the API server said {}: {}",
            self.code,
            self.body
        );
        self.body
    }
}

#[derive(Clone)]
pub struct Api {
    url: String,
    client: Client,
    impersonation: Vec<(&'static str, String)>,
}

impl Api {
    pub fn new(url: &str, authority: &Authority, user: &Identity) -> Api {
        tls_provider();
        let root = reqwest::Certificate::from_pem(authority.identity.certificate.as_bytes());
        let pem = format!("{}{}", user.certificate, user.key);
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([root.expect("the CA is PEM")])
            .identity(reqwest::Identity::from_pem(pem.as_bytes()).expect("the identity is PEM"))
            .user_agent("lab")
            .timeout(PATIENCE)
            .build()
            .expect("an HTTP client");
        Api {
            url: url.to_owned(),
            client,
            impersonation: Vec::new(),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A client whose requests count as those of `user`.
    pub fn impersonate(&self, user: &str, groups: &[&str]) -> Api {
        let mut impersonation = vec![("Impersonate-User", user.to_owned())];
        impersonation.extend(
            groups
                .iter()
                .map(|group| ("Impersonate-Group", group.to_string())),
        );
        Api {
            impersonation,
            ..self.clone()
        }
    }

    /// Any request. A PATCH is a merge patch, or a JSON patch if its body is a list.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let content_type = match (method, body) {
            ("PATCH", Some(Value::Array(_))) => "application/json-patch+json",
            ("PATCH", _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let (code, text) = self.send(method, path, content_type, bytes);
        Reply {
            code,
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        }
    }

    /// A request that is neither encoded nor decoded here. With no answer, the code is 0.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> (u16, String) {
        let method = method.parse().expect("an HTTP method");
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        for (name, value) in &self.impersonation {
            request = request.header(*name, value);
        }
        match request
            .header("Content-Type", content_type)
            .body(body)
            .send()
        {
            Ok(response) => (
                response.status().as_u16(),
                response.text().unwrap_or_default(),
            ),
            Err(error) => (0, format!("{error:?}")),
        }
    }

    /// Sends on a request that a proxy received.
    pub(crate) fn forward(&self, incoming: &Incoming) -> io::Result<Response> {
        let method = incoming.method.parse().map_err(io::Error::other)?;
        let mut request = self
            .client
            .request(method, format!("{}{}", self.url, incoming.path));
        for name in ["accept", "content-type"] {
            if let Some(value) = incoming.header(name) {
                request = request.header(name, value);
            }
        }
        // A silent watch does not notice that its client has gone, so this is what frees its thread.
        let request = request.timeout(Duration::from_secs(20));
        request
            .body(incoming.body.clone())
            .send()
            .map_err(io::Error::other)
    }

    /// What is at `path`, or `None` on a 404.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        let reply = self.request("GET", path, None);
        if reply.code == 404 {
            None
        } else {
            Some(reply.success())
        }
    }

    /// The items of the collection at `path`; none if its kind is not served.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let list = self.get(path).unwrap_or_default();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// The server's copy of `object`, if it has one.
    #[track_caller]
    pub fn live(&self, object: &Value) -> Option<Value> {
        self.get(&path_of(object))
    }

    pub fn has(&self, object: &Value) -> bool {
        self.live(object).is_some()
    }

    pub fn try_create(&self, object: &Value) -> Reply {
        self.request("POST", &collection_of(object), Some(object))
    }

    /// Creates `object`. For a CRD, also waits until its kind is served.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = self.try_create(object).success();
        if object["kind"] == "CustomResourceDefinition" {
            let text = |pointer| {
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or("")
            };
            let (group, version) = (text("/spec/group"), text("/spec/versions/0/name"));
            let path = format!("/apis/{group}/{version}/{}", text("/spec/names/plural"));
            until("the CRD is served", || {
                self.request("GET", &path, None).is_success()
            });
        }
        created
    }

    /// Creates `object`, then writes the status that it carries, as its controller would.
    #[track_caller]
    pub fn create_with_status(&self, object: &Value) -> Value {
        self.create(object);
        self.patch_status(object, object["status"].clone())
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.request("PATCH", &path_of(object), Some(&patch))
            .success()
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) -> Value {
        let path = format!("{}/status", path_of(object));
        self.request("PATCH", &path, Some(&json!({"status": status})))
            .success()
    }

    /// Deletes `object` with no grace period. It need not exist.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        let path = format!("{}?gracePeriodSeconds=0", path_of(object));
        let reply = self.request("DELETE", &path, None);
        if reply.code != 404 {
            reply.success();
        }
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        let version = self.request("GET", "/version", None).success();
        let minor = version["gitVersion"]
            .as_str()
            .and_then(|text| text.split('.').nth(1));
        minor
            .and_then(|minor| minor.parse().ok())
            .expect("a version such as v1.34.3")
    }
}
