//! Looks at the host and the cluster, and changes nothing. It judges nothing either.

pub mod api;
pub mod cluster;
pub mod comparing;
mod dials;
pub mod host;
pub mod installed;
mod joining;
pub mod machine;
pub mod registries;
pub mod run;
pub mod secrets;
pub mod stages;
pub mod surroundings;

use std::pin::Pin;
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::rules::path::Dialled;
use crate::api::Api;
use crate::api::kubeconfig::{Kubeconfig, KubeconfigError};
use crate::cause::Cause;
use crate::checks::Occasion::{self, Doctor, HandOff, Stalled};
use crate::config::Settings;
use crate::handoff;
use crate::host::files::FileError;
use crate::host::manifests::Manifests;
use crate::host::probes::dial;
use crate::report::record_reader::Service;
use crate::state::{Phase, Progress, State, StateDir};
use api::ApiFacts;
use host::{OnHost, OutOfReach};
use machine::Machine;
use run::RunFacts;
use surroundings::Surroundings;

/// For every probe but that of the surroundings, whose steps each have their own. They run side by side.
const DEADLINE: Duration = Duration::from_millis(3500);
/// The hand-off waits no longer for a name or port that does not answer.
const LAST_LOOK: Duration = Duration::from_millis(800);

/// All that the rules go by. What an occasion does not probe is empty.
#[derive(Default)]
pub struct Facts {
    pub occasion: Occasion,
    pub run: RunFacts,
    pub out_of_reach: Option<OutOfReach>,
    pub host: OnHost,
    pub machine: Machine,
    pub dials: Vec<Dialled>,
    pub name_servers: Vec<String>,
    pub surroundings: Option<Surroundings>,
    pub images: registries::Answers,
    /// The records of the OpenShift installer's services.
    pub services: Option<Result<Vec<Service>, FileError>>,
    pub api: ApiFacts,
    /// That the API servers serve different data.
    pub split: Option<Cause>,
    pub unusable_kubeconfig: Option<KubeconfigError>,
    /// Also true where the API cannot be asked, so that this is held against no one.
    pub api_answers: bool,
    /// The run took the control plane away, or ended, while it was probed.
    pub has_moved_on: bool,
}

impl Facts {
    pub fn at_start(state: &State) -> Self {
        let mut facts = Self {
            occasion: Occasion::Start,
            out_of_reach: OutOfReach::missing(&state.settings),
            ..Self::default()
        };
        facts.run.state = state.clone();
        if facts.out_of_reach.is_none() {
            facts.host = OnHost::at_start(state);
        }
        facts
    }

    pub fn of_manifests(state: &State, manifests: &Manifests) -> Self {
        Self {
            occasion: Occasion::ManifestsRead,
            host: OnHost::of_manifests(state, manifests),
            ..Self::default()
        }
    }

    /// `api` is the run's own client, whose connections are open already.
    pub async fn before_hand_off(run: RunFacts, api: &Api) -> Self {
        let api = ApiFacts::probe(api, None, &run, HandOff);
        let api = when(!run.is_openshift, tokio::time::timeout(DEADLINE, api));
        let (dials, api) = tokio::join!(dials::dial_all(&run, LAST_LOOK), api);
        Self {
            occasion: HandOff,
            api_answers: true,
            name_servers: dial::name_servers(),
            api: api.and_then(Result::ok).unwrap_or_default(),
            dials,
            run,
            ..Self::default()
        }
    }

    /// Until kubeadm's own checks have passed, the runtime, the kubelet and the pods are left to them.
    pub async fn beside_kubeadm(dir: &StateDir) -> Self {
        let mut state = State::default();
        state.settings = Settings::with_defaults(&dir.path());
        let mut run = RunFacts::of_agent(dir, state, Progress::default());
        let record = run.kubeadm.clone().unwrap_or_default();
        if let Some(inputs) = &record.inputs {
            run.state.settings.pod_manifest_path = inputs.kubernetes_dir.join("manifests");
        }
        let (surroundings, machine) = tokio::join!(
            Box::pin(Surroundings::probe(&run)),
            when(
                record.passed_preflight,
                Machine::probe(&run.state.settings, None)
            )
        );
        Self {
            occasion: Stalled,
            host: OnHost::beside_kubeadm(&run, dir, machine.is_some()),
            machine: machine.unwrap_or_default(),
            name_servers: dial::name_servers(),
            api_answers: true,
            surroundings,
            run,
            ..Self::default()
        }
    }
}

/// Keeps what one look can hand on to the next.
pub struct Prober<'a> {
    dir: &'a StateDir,
    knows_secrets: bool,
    /// Kept, so that each look needs no new TLS session.
    client: Option<(Api, Kubeconfig)>,
}

impl<'a> Prober<'a> {
    pub fn new(dir: &'a StateDir) -> Self {
        Self {
            dir,
            knows_secrets: false,
            client: None,
        }
    }

    pub async fn probe(&mut self, run: RunFacts, occasion: Occasion) -> Facts {
        let mut facts = Facts {
            occasion,
            run,
            api_answers: true,
            name_servers: dial::name_servers(),
            ..Facts::default()
        };
        let (run, state) = (&facts.run, &facts.run.state);
        let (settings, is_doctor) = (&state.settings, occasion == Doctor);
        if is_doctor {
            facts.out_of_reach = OutOfReach::of(settings);
            facts.services = Some(stages::services(&settings.logs_folder()).await);
        }
        let has_assets = facts.out_of_reach.is_none();
        let asks_api = has_assets && (is_doctor || run.has_api());
        if asks_api && self.client.is_none() {
            let connected = Kubeconfig::load(&run.kubeconfig)
                .and_then(|kubeconfig| Ok((kubeconfig.connect(DEADLINE)?, kubeconfig)));
            match connected {
                Ok(client) => self.client = Some(client),
                Err(error) => facts.unusable_kubeconfig = Some(error).filter(|_| is_doctor),
            }
        }
        let client = self.client.as_ref().filter(|_| asks_api);
        let copy = settings.clone();
        let (surroundings, machine, _, dials, images, api, split) = tokio::join!(
            // While kubeadm is at work, its runner has this looked at.
            when(is_doctor || !run.awaits_kubeadm, Surroundings::probe(run)),
            Machine::probe(settings, state.agent.unit.as_deref().filter(|_| is_doctor)),
            when(
                !std::mem::replace(&mut self.knows_secrets, true),
                off_thread(move || secrets::learn_all(&copy))
            ),
            when(has_assets, dials::dial_all(run, DEADLINE)),
            when(
                has_assets && is_doctor && !state.plane().is_removing(),
                registries::ask(settings)
            ),
            OptionFuture::from(client.map(|(api, kubeconfig)| {
                let kubeconfig = is_doctor.then_some(kubeconfig);
                Box::pin(ApiFacts::probe(api, kubeconfig, run, occasion))
            })),
            when(is_doctor, async {
                let search = handoff::find_split(&client?.0, settings);
                tokio::time::timeout(DEADLINE, search).await.ok()?
            }),
        );
        facts.api_answers = api.as_ref().map_or(is_doctor, |api| api.answers);
        facts.host = match occasion {
            Stalled => OnHost::when_stalled(run, self.dir, facts.api_answers).await,
            _ => OnHost::for_doctor(run, self.dir, has_assets),
        };
        let stand = |state: &State| {
            (
                state.plane().is_removing(),
                state.phase.max(Phase::Finishing),
            )
        };
        let now = self
            .dir
            .read()
            .ok()
            .flatten()
            .filter(|_| run.no_state.is_none());
        Facts {
            has_moved_on: now.is_some_and(|now| stand(&now) != stand(state)),
            surroundings: surroundings.flatten(),
            machine,
            dials: dials.unwrap_or_default(),
            images: images.flatten(),
            api: api.unwrap_or_default(),
            split: split.flatten(),
            ..facts
        }
    }
}

/// The box keeps the futures of many probes, which are large, off the stack.
fn when<F: Future>(is_wanted: bool, probe: F) -> OptionFuture<Pin<Box<F>>> {
    is_wanted.then(|| Box::pin(probe)).into()
}

/// For probes of files and /proc, which would hold up the one thread.
async fn off_thread<T: Default + Send + 'static>(probe: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(probe).await.unwrap_or_default()
}
