//! The digest of a Node, and how its names are compared.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use crate::json::Lenient;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// RFC 3339 in UTC, which sorts as text.
    pub created: String,
    /// Why it is not Ready; `None` if it is.
    pub not_ready: Option<String>,
    /// In the form that `canonical` gives.
    pub addresses: BTreeSet<String>,
}

impl Node {
    pub fn digest(object: &Value) -> Self {
        let addresses = object["status"]["addresses"].list().iter();
        Self {
            created: object["metadata"]["creationTimestamp"].text().into(),
            not_ready: (!object.condition_holds("Ready"))
                .then(|| object.condition_reason("Ready", "its kubelet has given no reason")),
            addresses: addresses
                .map(|entry| canonical(entry["address"].text()))
                .collect(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.not_ready.is_none()
    }
}

/// One spelling for all that a TLS client takes to be the same host.
pub fn canonical(host: &str) -> String {
    let host = host.trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')
}

/// The API server's rule for the name of a Node: a DNS subdomain in lower case.
pub fn is_valid_name(name: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && !label.starts_with('-') && !label.ends_with('-');
    name.len() <= 253 && name.bytes().all(is_name_byte) && name.split('.').all(is_label)
}
