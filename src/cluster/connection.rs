//! The stack under a kube client: TCP, a proxy, TLS and credentials.
//!
//! kube's ready-made stack also carries credential plugins, and with them a second YAML parser,
//! JSONPath and Unicode tables: a sixth of the binary, for what no bootstrap node uses.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use secrecy::ExposeSecret;
use tower::util::Either;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::host::proxy;
use crate::host::tls::{self, Certificate, Identity};

/// `config.auth_info` must hold its credentials itself, and not name files.
pub fn client(config: &kube::Config, connect_timeout: Duration) -> Result<kube::Client, String> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(connect_timeout));
    let transport = match &config.proxy_url {
        Some(url) => Either::Left(tunnel(url, tcp)?.map_err(BoxError::from)),
        None => Either::Right(tcp.map_err(BoxError::from)),
    };

    let name = config
        .tls_server_name
        .as_deref()
        .unwrap_or(proxy::host_of(&config.cluster_url));
    let name = ServerName::try_from(name.to_string())
        .map_err(|_| "its server's name is not valid for TLS")?;
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls_config(config, &name)?)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .wrap_connector(transport);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);

    let mut config = config.clone();
    config
        .headers
        .extend(authorization(&config.auth_info)?.map(|value| (header::AUTHORIZATION, value)));
    let headers = config
        .extra_headers_layer()
        .map_err(|_| "its user to act as is not valid in a header")?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(headers)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn tunnel(url: &Uri, tcp: HttpConnector) -> Result<Tunnel<HttpConnector>, String> {
    if url.scheme_str() != Some("http") {
        let url = proxy::without_credentials(&url.to_string());
        return Err(format!(
            "the proxy {url} is not an http:// one; add the API's host to NO_PROXY"
        ));
    }
    let tunnel = Tunnel::new(url.clone(), tcp);
    match url
        .authority()
        .and_then(|authority| authority.as_str().rsplit_once('@'))
    {
        Some((login, _)) => Ok(tunnel.with_auth(basic(
            &percent_encoding::percent_decode_str(login).decode_utf8_lossy(),
        )?)),
        None => Ok(tunnel),
    }
}

fn tls_config(config: &kube::Config, name: &ServerName) -> Result<rustls::ClientConfig, String> {
    let trusted = match &config.root_cert {
        Some(certificates) => certificates
            .iter()
            .cloned()
            .map(Certificate::from)
            .collect(),
        None => tls::system_authorities(),
    };
    let unverified = config.accept_invalid_certs.then(|| name.to_str());
    tls::client_config(trusted, unverified.as_deref(), identity(&config.auth_info)?)
        .map_err(|error| format!("its client certificate and key cannot be used ({error})"))
}

fn identity(user: &AuthInfo) -> Result<Option<Identity>, &'static str> {
    let (Some(chain), Some(key)) = (&user.client_certificate_data, &user.client_key_data) else {
        return Ok(None);
    };
    let decode = |data: &str| BASE64_STANDARD.decode(data).unwrap_or_default();
    let chain: Vec<Certificate> = Certificate::pem_slice_iter(&decode(chain))
        .map_while(Result::ok)
        .collect();
    if chain.is_empty() {
        return Err("its client certificate is not PEM");
    }
    let key = PrivateKeyDer::from_pem_slice(&decode(key.expose_secret()))
        .map_err(|_| "its client key is not an unencrypted PEM key")?;
    Ok(Some((chain, key)))
}

fn authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, &'static str> {
    match (&user.token, &user.username, &user.password) {
        (Some(token), ..) => {
            secret_header(format!("Bearer {}", token.expose_secret().trim())).map(Some)
        }
        (_, Some(name), Some(password)) => {
            basic(&format!("{name}:{}", password.expose_secret())).map(Some)
        }
        _ => Ok(None),
    }
}

fn basic(login: &str) -> Result<HeaderValue, &'static str> {
    secret_header(format!("Basic {}", BASE64_STANDARD.encode(login)))
}

fn secret_header(text: String) -> Result<HeaderValue, &'static str> {
    let mut value =
        HeaderValue::try_from(text).map_err(|_| "its token holds control characters")?;
    value.set_sensitive(true);
    Ok(value)
}
