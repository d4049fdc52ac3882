//! A kubeconfig file to a client. No error quotes the file, which holds credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::config::AuthInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use super::Api;
use crate::failure::Failure;
use crate::host::{files, proxy};
use crate::json::Lenient;
use crate::manifest;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig {} is unusable: {cause}", path.display())]
pub struct KubeconfigError {
    pub path: PathBuf,
    pub cause: String,
}

impl KubeconfigError {
    pub const FIX: &str = "correct the file, or restore it from the installer's output";
}

impl From<KubeconfigError> for Failure {
    fn from(error: KubeconfigError) -> Self {
        Self::needs_person(error).with_fix(KubeconfigError::FIX)
    }
}

/// The current context of a kubeconfig.
pub struct Kubeconfig {
    pub path: PathBuf,
    pub config: kube::Config,
    /// PEM, empty where the file has none.
    pub authority: Vec<u8>,
    pub client_certificate: Vec<u8>,
    pub client_key: Vec<u8>,
}

/// The flag's value, else the first file of `$KUBECONFIG` that exists.
pub fn chosen(flag: Option<PathBuf>) -> Result<PathBuf, Failure> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<PathBuf> = std::env::split_paths(&variable)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    let from_variable = listed
        .iter()
        .find(|path| path.exists())
        .or(listed.first())
        .cloned();
    flag.or(from_variable).ok_or_else(|| {
        Failure::usage("no kubeconfig was given")
            .with_fix("pass --kubeconfig FILE, or set KUBECONFIG")
    })
}

pub fn connect(path: &Path, deadline: Duration) -> Result<Api, KubeconfigError> {
    Kubeconfig::load(path)?.connect(deadline)
}

impl Kubeconfig {
    pub fn load(path: &Path) -> Result<Self, KubeconfigError> {
        Self::read(path).map_err(|cause| KubeconfigError {
            path: path.into(),
            cause,
        })
    }

    pub fn connect(&self, deadline: Duration) -> Result<Api, KubeconfigError> {
        Api::new(self.config.clone(), deadline).map_err(|cause| KubeconfigError {
            path: self.path.clone(),
            cause,
        })
    }

    /// kube's own loader would send loopback through HTTPS_PROXY, and quote the file in errors.
    fn read(path: &Path) -> Result<Self, String> {
        let bytes =
            files::read(path, MAX_BYTES).map_err(|error| crate::text::root_cause(&error.error))?;
        let document = manifest::single_document(&bytes).map_err(|problem| problem.to_string())?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let context = current_context(&document)?;
        let cluster = named(&document, "cluster", context["cluster"].text())?;
        let user = named(&document, "user", context["user"].text())?;

        let authority = embedded_or_linked(cluster, "certificate-authority", folder)?;
        let client_certificate = embedded_or_linked(user, "client-certificate", folder)?;
        let client_key = embedded_or_linked(user, "client-key", folder)?;
        if client_certificate.is_empty() != client_key.is_empty() {
            return Err("its user has only one of client certificate and client key".into());
        }

        let mut config = kube::Config::new(server(cluster)?);
        config.accept_invalid_certs = cluster["insecure-skip-tls-verify"] == true;
        config.tls_server_name = non_empty(&cluster["tls-server-name"]);
        config.root_cert = trust(&authority)?;
        config.proxy_url = non_empty(&cluster["proxy-url"])
            .or_else(|| proxy::from_environment(&config.cluster_url))
            .map(|url| {
                url.parse()
                    .map_err(|_| "its proxy-url, or HTTPS_PROXY, is not a URL")
            })
            .transpose()?;
        config.auth_info = credentials(user, &client_certificate, &client_key, folder)?;
        Ok(Self {
            path: path.into(),
            config,
            authority,
            client_certificate,
            client_key,
        })
    }
}

fn non_empty(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map(String::from)
}

fn current_context(document: &Value) -> Result<&Value, String> {
    match (
        document["current-context"].text(),
        document["contexts"].list(),
    ) {
        (_, []) => Err("it has no contexts".into()),
        ("", [only]) => Ok(&only["context"]),
        ("", _) => Err("it has several contexts and no current-context".into()),
        (name, _) => named(document, "context", name),
    }
}

fn named<'a>(document: &'a Value, what: &str, name: &str) -> Result<&'a Value, String> {
    let entries = document[format!("{what}s")].list();
    let entry = entries
        .iter()
        .find(|entry| entry["name"] == name && entry[what].is_object());
    entry
        .map(|entry| &entry[what])
        .ok_or_else(|| format!("it has no {what} named {name:?}"))
}

fn server(cluster: &Value) -> Result<Uri, String> {
    let text = cluster["server"].text();
    let url = if text.contains("://") {
        text.to_string()
    } else {
        format!("https://{text}")
    };
    let is_usable = |url: &Uri| {
        let has_host = url.authority().is_some_and(|authority| {
            !authority.host().is_empty() && !authority.as_str().contains('@')
        });
        has_host && matches!(url.scheme_str(), Some("http" | "https"))
    };
    url.parse()
        .ok()
        .filter(is_usable)
        .ok_or_else(|| "its server is not a URL like https://HOST:6443".into())
}

fn embedded_or_linked(section: &Value, field: &str, folder: &Path) -> Result<Vec<u8>, String> {
    if let Some(data) = non_empty(&section[format!("{field}-data")]) {
        let data = data.replace(char::is_whitespace, "");
        return BASE64_STANDARD
            .decode(data)
            .map_err(|_| format!("{field}-data is not base64"));
    }
    match non_empty(&section[field]) {
        Some(file) if file.contains('\n') || file.len() > 255 => {
            Err(format!("{field} is not a path; did you mean {field}-data?"))
        }
        Some(file) => files::read(&folder.join(file), MAX_BYTES).map_err(|error| error.to_string()),
        None => Ok(Vec::new()),
    }
}

fn trust(authority: &[u8]) -> Result<Option<Vec<Vec<u8>>>, String> {
    if authority.is_empty() {
        return Ok(None);
    }
    let certificates: Vec<Vec<u8>> = CertificateDer::pem_slice_iter(authority)
        .map_while(Result::ok)
        .map(|der| der.to_vec())
        .collect();
    if certificates.is_empty() {
        return Err("its certificate authority holds no PEM certificate".into());
    }
    Ok(Some(certificates))
}

/// The user's section, with what it keeps in other files brought in.
fn credentials(
    user: &Value,
    certificate: &[u8],
    key: &[u8],
    folder: &Path,
) -> Result<AuthInfo, String> {
    let token = match (non_empty(&user["token"]), non_empty(&user["tokenFile"])) {
        (None, Some(file)) => {
            let bytes =
                files::read(&folder.join(file), MAX_BYTES).map_err(|error| error.to_string())?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        }
        (token, _) => token,
    };
    let has_plugin = user["exec"].is_object() || user["auth-provider"].is_object();
    if has_plugin && token.is_none() && key.is_empty() {
        let cause = "its user needs a credential plugin, and pilotlight runs none; \
            give it a token or a client certificate";
        return Err(cause.into());
    }
    let embedded = |pem: &[u8]| (!pem.is_empty()).then(|| BASE64_STANDARD.encode(pem));
    Ok(AuthInfo {
        token: token.map(Into::into),
        username: non_empty(&user["username"]),
        password: non_empty(&user["password"]).map(Into::into),
        client_certificate_data: embedded(certificate),
        client_key_data: embedded(key).map(Into::into),
        impersonate: non_empty(&user["as"]),
        impersonate_groups: Some(user["as-groups"].texts()),
        ..AuthInfo::default()
    })
}
