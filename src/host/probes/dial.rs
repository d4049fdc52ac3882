//! Goes the way that a client would to a name and port: DNS, TCP, then a TLS handshake.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use crate::host::tls::{self, Certificate};
use crate::text;

#[derive(Clone)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// The name that the certificate must hold.
    pub server_name: String,
    /// With none, any certificate passes.
    pub trusted: Vec<Certificate>,
}

/// In order of how far a client gets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// No name server answered in time.
    LookupTimedOut,
    NoAddress(String),
    /// Dropped, or no route.
    NoAnswer(String),
    Refused,
    /// The connection is accepted, and then closed or left idle, as a balancer with no backend does.
    HungUp,
    /// What answers does not speak TLS, or its certificate is not trusted.
    BadTls(String),
    /// With the names that the certificate does hold.
    LacksName(Vec<String>),
    Reached,
}

pub async fn look_up(host: &str, port: u16, limit: Duration) -> Result<Vec<SocketAddr>, Outcome> {
    match tokio::time::timeout(limit, tokio::net::lookup_host((host, port))).await {
        Ok(Ok(addresses)) => Ok(addresses.collect()),
        Ok(Err(error)) => {
            let text = error.to_string();
            let cause = text.rsplit(": ").next().unwrap_or_default();
            Err(Outcome::NoAddress(cause.into()))
        }
        Err(_) => Err(Outcome::LookupTimedOut),
    }
}

pub fn name_servers() -> Vec<String> {
    let settings = std::fs::read("/etc/resolv.conf").unwrap_or_default();
    let settings = String::from_utf8_lossy(&settings);
    let servers = settings
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver"));
    servers.map(|server| server.trim().into()).collect()
}

/// Clients try each address of a name, so the one that leads furthest counts.
pub async fn dial(target: &Target, limit: Duration) -> (Outcome, Option<SocketAddr>) {
    let deadline = Instant::now() + limit;
    let addresses = match look_up(&target.host, target.port, limit).await {
        Ok(addresses) => addresses,
        Err(outcome) => return (outcome, None),
    };
    let attempt = async |address| (dial_address(target, address, deadline).await, Some(address));
    let mut attempts: FuturesUnordered<_> = addresses.into_iter().map(attempt).collect();
    let mut furthest = (Outcome::NoAddress("it has no address".into()), None);
    while furthest.0 != Outcome::Reached
        && let Some(attempt) = attempts.next().await
    {
        furthest = furthest.max(attempt);
    }
    furthest
}

async fn dial_address(target: &Target, address: SocketAddr, deadline: Instant) -> Outcome {
    let stream = match timeout_at(deadline, TcpStream::connect(address)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return Outcome::Refused,
        Ok(Err(error)) => return Outcome::NoAnswer(text::root_cause(&error).to_lowercase()),
        Err(_) => return Outcome::NoAnswer("no answer to the connection".into()),
    };
    let Ok(name) = ServerName::try_from(target.server_name.clone()) else {
        return Outcome::BadTls("the name is not valid for TLS".into());
    };
    let unverified = target.trusted.is_empty().then(|| name.to_str());
    let config = match tls::client_config(target.trusted.clone(), unverified.as_deref(), None) {
        Ok(config) => Arc::new(config),
        Err(error) => return Outcome::BadTls(error.to_string()),
    };
    match timeout_at(deadline, TlsConnector::from(config).connect(name, stream)).await {
        Ok(Ok(_)) => Outcome::Reached,
        Ok(Err(error)) => failed_handshake(&error),
        Err(_) => Outcome::HungUp,
    }
}

fn failed_handshake(error: &io::Error) -> Outcome {
    use rustls::Error::InvalidCertificate;
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        None => Outcome::HungUp,
        Some(InvalidCertificate(CertificateError::NotValidForNameContext {
            presented, ..
        })) => Outcome::LacksName(presented.iter().map(|name| bare(name)).collect()),
        Some(InvalidCertificate(CertificateError::NotValidForName)) => Outcome::LacksName(vec![]),
        Some(error) => Outcome::BadTls(error.to_string()),
    }
}

/// rustls gives `DnsName("a.test")` and `IpAddress(192.0.2.1)`.
fn bare(name: &str) -> String {
    let inner = name.split_once('(').map_or(name, |(_, inner)| inner);
    inner.trim_matches(['"', ')']).into()
}
