//! Watches of what runs in the cluster: hooks, and the servers of webhooks. Each starts when it is
//! first asked for, so manifests without either cost none.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::Notify;

use super::patience::{Headway, Nodes};
use crate::api::{Api, NODES, Query, Watch, escape};
use crate::json::Lenient;
use crate::manifest::ObjectId;

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
/// Manifests often hold an encoded line break where the certificate is to be.
const LONGEST_PLACEHOLDER: usize = 8;

pub struct Live {
    api: Api,
    wake: Rc<Notify>,
    hooks: HashMap<ObjectId, Watch<Headway>>,
    /// By the hook or the webhook configuration that they belong to.
    pods: HashMap<ObjectId, Watch<Headway>>,
    authorities: HashMap<ObjectId, Watch<bool>>,
    nodes: Option<Watch<bool>>,
}

fn pods_in(namespace: &str) -> Query {
    Query::at(format!("/api/v1/namespaces/{}/pods", escape(namespace)))
}

impl Live {
    pub fn new(api: &Api, wake: &Rc<Notify>) -> Self {
        Self {
            api: api.clone(),
            wake: wake.clone(),
            hooks: HashMap::new(),
            pods: HashMap::new(),
            authorities: HashMap::new(),
            nodes: None,
        }
    }

    /// Ends the watches for a hook or a configuration.
    pub fn forget(&mut self, id: &ObjectId) {
        self.hooks.remove(id);
        self.pods.remove(id);
        self.authorities.remove(id);
    }

    /// How far the Job or Pod has come, which the server has under `name`.
    pub fn hook(&mut self, id: &ObjectId, name: &str) -> Option<Headway> {
        let (namespace, is_job) = (id.namespace_or_default(), id.kind.kind == "Job");
        let watch = self.hooks.entry(id.clone()).or_insert_with(|| {
            let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", escape(namespace));
            let (query, digest): (_, fn(&Value) -> Headway) = match is_job {
                true => (Query::at(jobs), Headway::of_job),
                false => (pods_in(namespace), Headway::of_pod),
            };
            Watch::start(&self.api, query.named(name), &self.wake, digest)
        });
        let own = {
            let view = watch.view();
            view.is_current().then_some(())?;
            match (view.items.values().next(), &view.last_deleted) {
                (Some(headway), _) => headway.clone(),
                (None, last) => last
                    .clone()
                    .filter(|last| *last >= Headway::Succeeded)
                    .unwrap_or(Headway::Gone),
            }
        };
        if !is_job || own >= Headway::Succeeded {
            return Some(own);
        }
        Some(own.max(self.pods(id, namespace, &format!("job-name={name}"))?))
    }

    /// How far the foremost of these pods has come. One that has ended counts as having run.
    pub fn pods(&mut self, of: &ObjectId, namespace: &str, selector: &str) -> Option<Headway> {
        let watch = self.pods.entry(of.clone()).or_insert_with(|| {
            let query = pods_in(namespace).labelled(selector);
            Watch::start(&self.api, query, &self.wake, Headway::of_pod)
        });
        let view = watch.view();
        let foremost = view.items.values().max().cloned().unwrap_or_default();
        view.is_current().then(|| foremost.min(Headway::Running))
    }

    /// Whether the API server can trust the servers of this mutating webhook configuration.
    pub fn has_authority(&mut self, id: &ObjectId) -> bool {
        let digest = |configuration: &Value| {
            configuration["webhooks"].list().iter().all(|webhook| {
                let client = &webhook["clientConfig"];
                client["service"].is_null() || client["caBundle"].text().len() > LONGEST_PLACEHOLDER
            })
        };
        let watch = self.authorities.entry(id.clone()).or_insert_with(|| {
            let query = Query::at(MUTATING).named(&id.name);
            Watch::start(&self.api, query, &self.wake, digest)
        });
        watch.view().items.values().any(|has| *has)
    }

    pub fn nodes(&mut self) -> Option<Nodes> {
        let watch = self.nodes.get_or_insert_with(|| {
            let is_ready = |node: &Value| node.condition_holds("Ready");
            Watch::start(&self.api, Query::at(NODES), &self.wake, is_ready)
        });
        let view = watch.view();
        view.is_current().then(|| Nodes {
            all: view.items.len(),
            ready: view.items.values().filter(|is_ready| **is_ready).count(),
        })
    }
}
