//! The API server's own record of what it was asked.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

pub(crate) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ['system:apiserver', 'system:anonymous', 'system:kube-aggregator', lab]}
- {level: Metadata}
";

#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    /// As Kubernetes names it: get, list, watch, create, update, patch, delete.
    pub verb: String,
    pub uri: String,
    /// The plural, such as `configmaps`; empty for discovery and health checks.
    pub resource: String,
    pub name: String,
    pub code: u16,
    /// When it arrived and when it was answered, in RFC 3339 of a fixed width: they sort as text.
    pub received: String,
    pub answered: String,
}

impl Request {
    /// Whether it is for the ConfigMap in which a run publishes its progress.
    pub fn is_publishing(&self) -> bool {
        self.resource == "configmaps" && self.name == "pilotlight"
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun")
    }
}

/// The requests of `user`, in order of arrival.
pub(crate) fn read(log: &Path, user: &str) -> Vec<Request> {
    let content = fs::read_to_string(log).unwrap_or_default();
    let needle = format!(r#""username":"{user}""#);
    // A watch is logged when it starts and again when it ends.
    let mut by_id = HashMap::new();
    for line in content.lines().filter(|line| line.contains(&needle)) {
        // The last line may still be being written.
        let Ok(record) = serde_json::from_str::<Value>(line) else {
            continue;
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        by_id.entry(text(&record["auditID"])).or_insert(Request {
            user: text(&record["user"]["username"]),
            verb: text(&record["verb"]),
            uri: text(&record["requestURI"]),
            resource: text(&record["objectRef"]["resource"]),
            name: text(&record["objectRef"]["name"]),
            code: record["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
            received: text(&record["requestReceivedTimestamp"]),
            answered: text(&record["stageTimestamp"]),
        });
    }
    let mut requests: Vec<_> = by_id.into_values().collect();
    requests.sort_by(|a, b| a.received.cmp(&b.received));
    requests
}
