//! Asks the API how it is, and what stands between the manifests, the nodes and the hand-off.

use std::path::PathBuf;

use futures_util::future::OptionFuture;

use super::cluster::{self, ApiService, Webhook};
use super::comparing::{self, Expected};
use super::host::Port;
use super::run::RunFacts;
use super::{DEADLINE, joining, when};
use crate::api::kubeconfig::Kubeconfig;
use crate::api::{Api, ApiError};
use crate::cause::{Id, Source, Subject};
use crate::checks::Occasion;
use crate::doctor::rules::nodes::Nodes;
use crate::doctor::rules::requests::SeenRequest;
use crate::doctor::rules::stages::Operator;
use crate::host::{probes, proxy};
use crate::workloads::{self, Workload};

/// The causes that come of comparing the Nodes and following the workloads.
pub const COMPARED: [Id; 8] = [
    Id::HostMissing,
    Id::NodeAddressShared,
    Id::NodeAddressDiffers,
    Id::MachineIdShared,
    Id::NodeTooSmall,
    Id::MasterUnannounced,
    Id::PodNetworkFailing,
    Id::WorkloadFailing,
];

/// `None` if it was not asked for. The error says why there is no answer.
pub type Asked<T> = Option<Result<T, String>>;

#[derive(Default)]
pub struct ApiFacts {
    pub answers: bool,
    pub health: Option<Health>,
    pub proxy: Option<Proxy>,
    /// The agent's HTTPS_PROXY, which may differ from ours.
    pub agents_proxy: Option<String>,
    pub webhooks: Asked<Vec<Webhook>>,
    pub api_services: Asked<Vec<ApiService>>,
    pub nodes: Asked<Nodes>,
    pub requests: Asked<Vec<SeenRequest>>,
    pub operators: Asked<Vec<Operator>>,
    pub expected: Asked<Expected>,
    /// Those that are not available.
    pub workloads: Asked<Vec<Workload>>,
}

impl ApiFacts {
    /// `doctor` asks for all. A stalled run asks only about what it is waiting for.
    /// With the client's `kubeconfig`, the server's health and the way to it are probed too.
    pub async fn probe(
        api: &Api,
        kubeconfig: Option<&Kubeconfig>,
        run: &RunFacts,
        occasion: Occasion,
    ) -> Self {
        let all = occasion == Occasion::Doctor;
        if !all && api.get("/version").await.is_err() {
            return Self::default();
        }
        let waits_for = |is_it: fn(&Subject) -> bool| {
            all || run
                .progress
                .blocked()
                .any(|blocked| is_it(&blocked.cause.subject))
        };
        let lacks_nodes =
            all || (run.awaits_masters() && run.progress.closed_gates().next().is_some());
        // What only a comparison shows holds up no gate, so the last look is for that too.
        let mut said = run.progress.seen_by(Source::Probes);
        let has_said = said.any(|cause| COMPARED.contains(&cause.id));
        let compares = lacks_nodes || has_said || occasion == Occasion::HandOff;
        // OpenShift's operators report on their own workloads.
        let follows = !run.is_openshift && (compares || waits_for(|_| true));
        let (health, webhooks, api_services, nodes, requests, operators, expected, workloads) = tokio::join!(
            OptionFuture::from(kubeconfig.map(|config| Box::pin(Health::probe(api, config)))),
            ask(
                waits_for(|it| matches!(it, Subject::Webhook(_))),
                cluster::webhooks(api)
            ),
            ask(
                waits_for(|it| matches!(it, Subject::Other(_))),
                cluster::api_services(api)
            ),
            ask(compares, joining::nodes(api, run)),
            ask(lacks_nodes, joining::requests(api)),
            ask(run.is_openshift, cluster::operators(api)),
            ask(compares, comparing::expected(api, run)),
            ask(follows, workloads::unavailable(api)),
        );
        let of_cluster =
            || Kubeconfig::load(&run.state.settings.assets().cluster_kubeconfig()).ok();
        let mut facts = Self {
            answers: health.as_ref().is_none_or(Health::answers),
            proxy: kubeconfig.and_then(|own| Proxy::of(own).or_else(|| Proxy::of(&of_cluster()?))),
            agents_proxy: health
                .as_ref()
                .and_then(|_| probes::https_proxy_of(run.state.agent.pid)),
            health,
            ..Self::default()
        };
        if facts.answers {
            facts = Self {
                webhooks,
                api_services,
                nodes,
                requests,
                operators,
                expected,
                workloads,
                ..facts
            };
        }
        facts
    }
}

fn ask<T>(
    is_wanted: bool,
    probe: impl Future<Output = Result<T, ApiError>>,
) -> impl Future<Output = Asked<T>> {
    let probe = Box::pin(probe);
    when(is_wanted, async move {
        match tokio::time::timeout(DEADLINE, probe).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("the API did not answer in time".into()),
        }
    })
}

pub struct Health {
    pub host: String,
    pub address: String,
    /// Why it is not ready.
    pub error: Option<ApiError>,
    pub etcd_fails: bool,
    /// It is reached through a proxy, and answers without it.
    pub works_directly: bool,
    pub port: Option<Port>,
}

impl Health {
    async fn probe(api: &Api, kubeconfig: &Kubeconfig) -> Self {
        // Without etcd the whole of /readyz takes longer than the deadline, and this check does not.
        let etcd = api.get_as("/readyz/etcd", "*/*");
        let (ready, etcd, works_directly) =
            tokio::join!(api.ready(), etcd, works_directly(kubeconfig));
        Self {
            host: api.host().into(),
            address: api.address(),
            port: ready.is_err().then(|| Port::of(api.url())).flatten(),
            error: ready.err(),
            etcd_fails: etcd.is_err_and(|error| error.code() == Some(500)),
            works_directly,
        }
    }

    /// Whether it serves requests, though some of its own checks may fail.
    fn answers(&self) -> bool {
        match &self.error {
            None => true,
            Some(_) if self.works_directly || self.etcd_fails => false,
            Some(error) => {
                matches!(error, ApiError::Refused(refusal) if !refusal.failing_checks().is_empty())
            }
        }
    }
}

async fn works_directly(kubeconfig: &Kubeconfig) -> bool {
    let mut config = kubeconfig.config.clone();
    if config.proxy_url.take().is_none() {
        return false;
    }
    match Api::new(config, DEADLINE) {
        Ok(api) => api.get("/version").await.is_ok(),
        Err(_) => false,
    }
}

/// The proxy that the calls of a kubeconfig go through.
pub struct Proxy {
    pub url: String,
    /// The API's.
    pub host: String,
    /// The kubeconfig that names it. `None` if the environment does.
    pub named_in: Option<PathBuf>,
}

impl Proxy {
    fn of(kubeconfig: &Kubeconfig) -> Option<Self> {
        let server = &kubeconfig.config.cluster_url;
        Some(Self {
            url: proxy::without_credentials(&kubeconfig.config.proxy_url.as_ref()?.to_string()),
            host: proxy::host_of(server).into(),
            named_in: proxy::from_environment(server)
                .is_none()
                .then(|| kubeconfig.path.clone()),
        })
    }
}
