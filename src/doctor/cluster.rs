//! What a live API says of the things that hold up a bootstrap.

use std::collections::BTreeSet;

use futures_util::future::{join_all, try_join};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::DEADLINE;
use crate::cluster::{API_SERVICES, Api, ApiError, CSRS, NODES, Query, endpoints};
use crate::csr::{self, Request};
use crate::diagnosis::{Cause, Severity};
use crate::handoff::is_master;
use crate::json::Lenient;
use crate::state::Progress;
use crate::text::{self, shell_word};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
/// An approver or signer that works takes far less.
const CSR_GRACE: SignedDuration = SignedDuration::from_secs(30);

pub struct Survey<'a> {
    pub api: &'a Api,
    pub progress: &'a Progress,
    /// `--kubeconfig FILE`, for the commands in fixes.
    pub kubeconfig_flag: String,
    /// `oc` or `kubectl`.
    pub client: &'static str,
    pub approver_runs: bool,
    /// Until the hand-off, what keeps masters from joining is an error.
    pub awaits_masters: bool,
}

type Outcome = Result<Vec<Cause>, ApiError>;

impl Survey<'_> {
    /// Each subject with its findings, causes before their effects.
    pub async fn run(&self) -> [(&'static str, Vec<Cause>); 4] {
        let outcomes = tokio::join!(
            bounded("webhooks", self.webhooks()),
            bounded("CSRs", self.requests()),
            bounded("masters", self.masters()),
            bounded("APIServices", self.api_services()),
        );
        outcomes.into()
    }

    fn command(&self, arguments: &str) -> String {
        format!("run: {} {} {arguments}", self.client, self.kubeconfig_flag)
    }

    /// The agent's own words, if it says that `name` holds up objects.
    fn blame(&self, name: &str) -> Option<String> {
        let mut blocked = self.progress.blocked.iter();
        let blocked = blocked.find(|blocked| blocked.cause.summary.contains(name))?;
        Some(blocked.headline())
    }

    async fn api_services(&self) -> Outcome {
        let services = self.api.get(API_SERVICES).await?;
        let is_down = |service: &&Value| {
            service["spec"]["service"].is_object() && !service.condition_holds("Available")
        };
        let describe = |service: &Value| {
            let name = service["metadata"]["name"].text();
            let spec = &service["spec"];
            let version = format!("{}/{}", spec["group"].text(), spec["version"].text());
            let blame = self.blame(name).or_else(|| self.blame(&version));
            let severity = Severity::error_if(blame.is_some());
            let pods = format!(
                "-n {} get pods",
                shell_word(spec["service"]["namespace"].text())
            );
            let summary = format!("the APIService {name} is unavailable");
            Cause::new(severity, "api-service-unavailable", summary)
                .because(service.condition_reason("Available", "it has no status yet"))
                .with_evidence(blame)
                .with_fix(format!("look at its server; {}", self.command(&pods)))
        };
        Ok(services["items"]
            .list()
            .iter()
            .filter(is_down)
            .map(describe)
            .collect())
    }

    async fn webhooks(&self) -> Outcome {
        let (mutating, validating) = try_join(
            self.webhooks_of("mutatingwebhookconfigurations"),
            self.webhooks_of("validatingwebhookconfigurations"),
        )
        .await?;
        Ok([mutating, validating].concat())
    }

    async fn webhooks_of(&self, resource: &str) -> Outcome {
        let configurations = self.api.get(&format!("{ADMISSION}/{resource}")).await?;
        let mut checks = Vec::new();
        for configuration in configurations["items"].list() {
            let owner = format!("{resource}/{}", configuration["metadata"]["name"].text());
            for hook in configuration["webhooks"].list() {
                if hook["failurePolicy"] != "Ignore" && !hook["rules"].list().is_empty() {
                    checks.push(self.webhook(owner.clone(), hook));
                }
            }
        }
        let outcomes = join_all(checks).await.into_iter();
        outcomes.filter_map(Result::transpose).collect()
    }

    async fn webhook(&self, owner: String, hook: &Value) -> Result<Option<Cause>, ApiError> {
        let name = hook["name"].text();
        let blame = self.blame(&format!("calling webhook \"{name}\""));
        let service = &hook["clientConfig"]["service"];
        let (namespace, service) = (service["namespace"].text(), service["name"].text());
        let is_unserved = !service.is_empty() && !self.has_endpoints(namespace, service).await?;
        if blame.is_none() && !is_unserved {
            return Ok(None);
        }
        let rules = hook["rules"].list().iter();
        let resources = text::some_of(rules.flat_map(|rule| rule["resources"].texts()), 4);
        let summary = format!("the webhook {name} is down, and blocks writes of {resources}");
        let unserved = format!("its Service {namespace}/{service} has no ready endpoint");
        let delete = self.command(&format!("delete {}", shell_word(owner)));
        let severity = Severity::error_if(blame.is_some());
        let finding = Cause::new(severity, "webhook-blocks", summary)
            .with_evidence(is_unserved.then_some(unserved))
            .with_evidence(blame)
            .with_fix(format!(
                "start its server; or, to do without its checks, {delete}"
            ));
        Ok(Some(finding))
    }

    async fn has_endpoints(&self, namespace: &str, service: &str) -> Result<bool, ApiError> {
        let mut is_served = false;
        for query in endpoints::queries(namespace, service) {
            let visit = |object: &Value| is_served |= endpoints::are_ready(object);
            query.list(self.api, visit).await?;
        }
        Ok(is_served)
    }

    async fn requests(&self) -> Outcome {
        let (mut pending, mut unsigned) = (Vec::new(), Vec::new());
        let sort = |object: &Value| {
            let request = Request::digest(object);
            let created = &object["metadata"]["creationTimestamp"];
            let approved = &object.condition("Approved")["lastUpdateTime"];
            match request.outcome {
                _ if request.purpose().is_none() => {}
                csr::Outcome::Pending if !self.approver_runs || is_overdue(created) => {
                    pending.push(request)
                }
                csr::Outcome::Approved if is_overdue(approved) => unsigned.push(describe(&request)),
                _ => {}
            }
        };
        Query::at(CSRS).list(self.api, sort).await?;
        let mut findings = Vec::from_iter(self.pending(&pending));
        if !unsigned.is_empty() {
            let summary = "approved certificate requests are not being signed";
            let finding = Cause::warning("csr-unsigned", summary).with_evidence(unsigned);
            findings.push(finding.with_fix("run: crictl ps -a --name kube-controller-manager"));
        }
        Ok(findings)
    }

    fn pending(&self, requests: &[Request]) -> Option<Cause> {
        let first = requests.first()?;
        let nodes = requests.iter().filter_map(Request::claimed_node);
        let flags: BTreeSet<String> = nodes
            .map(|node| format!("--node={}", shell_word(node)))
            .collect();
        let fix = if flags.is_empty() {
            self.command(&format!("describe csr/{}", shell_word(&first.name)))
        } else {
            format!(
                "if these nodes are yours, run: pilotlight approve {} {}",
                self.kubeconfig_flag,
                Vec::from_iter(flags).join(" ")
            )
        };
        let count = text::count(requests.len(), "certificate request");
        let severity = Severity::error_if(self.awaits_masters);
        let finding = Cause::new(severity, "csr-pending", format!("{count} pending"));
        Some(
            finding
                .with_evidence(requests.iter().map(describe))
                .with_fix(fix),
        )
    }

    async fn masters(&self) -> Outcome {
        let nodes = self.api.get(NODES).await?;
        let describe = |node: &Value| {
            let name = node["metadata"]["name"].text();
            let look = self.command(&format!("describe node/{}", shell_word(name)));
            let severity = Severity::error_if(self.awaits_masters);
            Cause::new(
                severity,
                "master-not-ready",
                format!("the master {name} is not Ready"),
            )
            .because(node.condition_reason("Ready", "its kubelet has not said why"))
            .with_fix(look)
        };
        let masters = nodes["items"].list().iter().filter(|node| is_master(node));
        let unready = masters.filter(|node| !node.condition_holds("Ready"));
        Ok(unready.map(describe).collect())
    }
}

async fn bounded(
    subject: &'static str,
    check: impl Future<Output = Outcome>,
) -> (&'static str, Vec<Cause>) {
    let cause = match tokio::time::timeout(DEADLINE, check).await {
        Ok(Ok(findings)) => return (subject, findings),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API did not answer in time".into(),
    };
    let finding = Cause::unchecked("cluster-unchecked", subject).because(cause);
    (subject, vec![finding])
}

fn is_overdue(since: &Value) -> bool {
    let since = since.text().parse::<Timestamp>();
    since.is_ok_and(|since| Timestamp::now().duration_since(since) > CSR_GRACE)
}

fn describe(request: &Request) -> String {
    let name = &request.name;
    match (&request.claims, request.claimed_node()) {
        (_, Some(node)) => format!("{name} for {node}"),
        (Ok(_), None) => format!("{name}: its subject names no node"),
        (Err(why), None) => format!("{name}: {why}"),
    }
}
