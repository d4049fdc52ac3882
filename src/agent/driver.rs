//! Carries out each action that `lifecycle` asks for, and tells it what came of it.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::applier::{Applier, Interruption};
use super::approving::Approving;
use super::control_plane::{self, Edits, InstallPlan, Teardown};
use super::installer;
use super::proving::Prover;
use super::{advance, reading, warn};
use crate::api::{Api, kubeconfig};
use crate::apply::{Controls, Engine, OnRejection};
use crate::cause::{Cause, Failure, Id, Source};
use crate::config::Settings;
use crate::doctor;
use crate::duration::{self, within};
use crate::handoff::{Handoff, topology};
use crate::kubeadm::{self, retirement};
use crate::lifecycle::{Action, Milestone, Now, Observation, Permit, Phase, Plane, Shape};
use crate::report::{Kind, Reporter};
use crate::state::Store;
use crate::status::publish;

pub async fn drive(
    settings: &Settings,
    store: &Store,
    controls: Rc<Controls>,
    reporter: &Reporter,
) -> Result<(), Failure> {
    let (manifests, manifests_read) = reading::start(store.state().clone(), reporter);
    let mut apply = settings.apply.clone();
    if settings.after_init {
        apply.save_config = true;
        apply.kubeadm_done = Some(store.dir.path().join(kubeadm::KubeadmRecord::DONE_MARKER));
    }
    let engine = Engine::new(
        manifests,
        &apply,
        OnRejection::WaitForAnEdit,
        controls,
        reporter,
    );
    let (applier, approving) = (Applier::new(engine, reporter), Approving::default());
    let mut driver = Driver {
        settings,
        store,
        reporter,
        applier: &applier,
        approving: &approving,
        manifests_read,
        api: None,
        gates: None,
        shown: None,
        proving_since: None,
    };
    tokio::select! {
        biased;
        result = driver.run() => result,
        failure = applier.keep_going() => Err(failure),
        never = approving.keep_going(settings, store, reporter) => match never {},
    }
}

struct Driver<'a> {
    settings: &'a Settings,
    store: &'a Store,
    reporter: &'a Reporter,
    applier: &'a Applier,
    approving: &'a Approving,
    manifests_read: Rc<SetOnce<()>>,
    api: Option<Api>,
    gates: Option<Handoff<'a>>,
    shown: Option<Phase>,
    /// A proof that lapses is asked for again, and all the tries share one deadline.
    proving_since: Option<Instant>,
}

impl<'a> Driver<'a> {
    async fn run(&mut self) -> Result<(), Failure> {
        let mut seen = Observation::Started(control_plane::files(&self.store.state()));
        loop {
            let now = Now {
                at: Instant::now().into_std(),
                revision: self.gates.as_ref().map_or(0, Handoff::revision),
            };
            let action = advance(self.store, seen, now)?;
            self.show(&action);
            let applier = self.applier;
            let needs_the_data = !matches!(
                action,
                Action::AwaitApi | Action::TearDown(_) | Action::Exit
            );
            let outcome = tokio::select! {
                biased;
                loss = applier.data_loss(), if needs_the_data => Err(loss),
                outcome = self.perform(action) => outcome,
            };
            seen = match outcome {
                Ok(Some(seen)) => seen,
                Ok(None) => return Ok(()),
                Err(Interruption::Failed(failure)) => return Err(failure),
                Err(Interruption::DataLost) => {
                    applier.start_over().await;
                    Observation::DataLost
                }
            };
            self.reporter.observe(Source::Phase, Vec::new());
        }
    }

    /// A resumed run shows what it is doing, which may lie before its stored phase.
    fn show(&mut self, action: &Action) {
        let run = self.store.state().run();
        let phase = match action {
            Action::Check => Phase::Checking,
            Action::Light => Phase::Lighting,
            Action::AwaitApi if run.plane == Plane::Kept => Phase::WaitingForApi,
            Action::AwaitGates { .. } => Phase::Applying,
            Action::Announce(Milestone::Success) => Phase::HandingOff,
            _ => run.phase,
        };
        if *action != Action::Exit && self.shown.replace(phase) != Some(phase) {
            self.reporter.enter(phase);
        }
    }

    /// `None` once the run is over.
    async fn perform(&mut self, action: Action) -> Result<Option<Observation>, Interruption> {
        let (gates_limit, objects_limit) = (
            self.settings.gates_timeout,
            self.settings.assets_create_timeout,
        );
        let prover = self.prover();
        let proving_since = self.proving_since.take().unwrap_or_else(Instant::now);
        Ok(Some(match action {
            Action::Check => {
                let checked = self.check().await?;
                kubeadm::await_birth(self.settings, &self.store.dir).await;
                checked
            }
            Action::Light => self.light()?,
            Action::AwaitApi => self.await_api().await?,
            Action::AwaitGates { delay } => {
                within(gates_limit, "the gates", self.gates()?.wait(delay)).await?;
                Observation::GatesOpen
            }
            Action::Announce(milestone) => self.announce(milestone).await?,
            Action::AwaitEvent => self.await_event().await?,
            Action::AwaitObjects => {
                within(objects_limit, "the last manifests", prover.await_objects()).await?;
                Observation::Applied
            }
            Action::Prove { objects } => {
                let api = self.api()?;
                self.proving_since = Some(proving_since);
                let proving = prover.prove(&api, self.gates()?, objects);
                Observation::Proved(within_since(proving_since, gates_limit, proving).await??)
            }
            Action::ConfirmObjects => {
                let api = self.api()?;
                within(
                    objects_limit,
                    "the last manifests",
                    prover.confirm_objects(&api),
                )
                .await??;
                Observation::ObjectsConfirmed
            }
            Action::TearDown(permit) => self.tear_down(&permit).await?,
            Action::Exit => return Ok(None),
        }))
    }

    fn prover(&self) -> Prover<'a> {
        Prover {
            settings: self.settings,
            store: self.store,
            reporter: self.reporter,
            applier: self.applier,
            approving: self.approving,
        }
    }

    async fn check(&self) -> Result<Observation, Failure> {
        let mut findings = doctor::preflight(&self.store.state());
        if !findings.is_empty() {
            // A finding may quote a secret that only the manifests show to be one.
            self.manifests_read.wait().await;
        }
        let fatal = findings.iter().position(|cause| cause.stops_start);
        let fatal = fatal.map(|position| findings.remove(position));
        findings.extend(self.prover().folder()?.err());
        let is_watched =
            |cause: &Cause| [Id::StaticPodRefused, Id::StaticPodShadowed].contains(&cause.id);
        let (watched, others) = findings.into_iter().partition(is_watched);
        doctor::when_stalled::keep_open(self.reporter, watched);
        warn(self.reporter, others);
        if let Some(cause) = fatal {
            return Err(cause.into());
        }
        // Stored now, so that an edit before the gates are first looked at is noticed too.
        let _ = topology::read(self.settings, self.store);
        self.reporter.ready();
        Ok(Observation::Checked)
    }

    fn light(&self) -> Result<Observation, Failure> {
        let plan = InstallPlan::plan(&self.store.state(), Edits::Keep)?;
        for path in &plan.edited {
            let message = format!(
                "{} was edited, and is left so; to restore it, run: pilotlight recover restart",
                path.display()
            );
            self.reporter.say(Kind::Host, message);
        }
        plan.carry_out(self.store)?;
        // Beside the steps, since a registry can be slow and the image may be on the host.
        let (settings, reporter) = (self.settings.clone(), self.reporter.clone());
        tokio::task::spawn_local(async move {
            warn(&reporter, doctor::static_pod_images(&settings).await);
        });
        Ok(Observation::Lit)
    }

    async fn await_api(&mut self) -> Result<Observation, Failure> {
        let settings = self.settings;
        let is_kept = self.store.state().run().plane == Plane::Kept;
        let api = if is_kept {
            let path = settings.assets().local_kubeconfig();
            let waiting =
                installer::await_api(&path, settings.apply.request_timeout, self.reporter);
            within(settings.api_timeout, "the API", waiting).await??
        } else {
            settings.cluster_api()?
        };
        self.applier.connect(&api).await;
        if is_kept && settings.approve_csrs {
            self.approving.start(&api);
        }
        self.api = Some(api);
        Ok(Observation::ApiReady)
    }

    /// The temporary API server while there is one.
    fn api(&self) -> Result<Api, Failure> {
        self.api
            .clone()
            .map_or_else(|| self.settings.cluster_api(), Ok)
    }

    fn gates(&mut self) -> Result<&mut Handoff<'a>, Failure> {
        let (api, settings) = (self.api()?, self.settings);
        Ok((self.gates)
            .get_or_insert_with(|| Handoff::new(&api, settings, self.store, self.reporter)))
    }

    async fn announce(&self, milestone: Milestone) -> Result<Observation, Failure> {
        let (settings, reporter) = (self.settings, self.reporter);
        let announcing = async {
            let (name, message) = match milestone {
                Milestone::Success => ("bootstrap-success", "The masters are ready to take over"),
                Milestone::Finished => ("bootstrap-finished", "All manifests are applied"),
                Milestone::Complete => {
                    if settings.report_complete {
                        installer::report_complete(&settings.cluster_api()?, reporter).await;
                    }
                    return Ok(());
                }
            };
            installer::create_event(&self.api()?, name, message, reporter).await;
            Ok::<(), Failure>(())
        };
        within(settings.api_timeout, "the API", announcing).await??;
        Ok(Observation::Announced(milestone))
    }

    async fn await_event(&self) -> Result<Observation, Failure> {
        let event = self.settings.tear_down_event.as_ref();
        if let Some(event) = event.filter(|event| !event.name.is_empty()) {
            let api = self.api()?;
            let waiting = installer::await_event(&api, event, self.reporter);
            within(self.settings.gates_timeout, "the tear-down event", waiting).await?;
        }
        Ok(Observation::EventSeen)
    }

    async fn tear_down(&mut self, permit: &Permit) -> Result<Observation, Failure> {
        let (settings, store, reporter) = (self.settings, self.store, self.reporter);
        reporter.ready();
        self.applier.disconnect();
        self.approving.stop();
        self.gates = None;
        publish::before_teardown(self.api.take(), settings, store, reporter).await;

        let shape = store.state().shape();
        if shape == Shape::Throwaway {
            let retiring = retirement::retire(permit, store, reporter);
            within(settings.gates_timeout, "this host to be retired", retiring).await??;
            return Ok(Observation::Removed);
        }
        let teardown = Teardown::plan(&store.state());
        for path in &teardown.replaced {
            let message = format!(
                "{} now holds another pod, and is left alone",
                path.display()
            );
            reporter.say(Kind::Host, message);
        }
        teardown.carry_out(permit, store)?;

        let limit = settings.tear_down_termination_timeout;
        if !limit.is_zero() && !teardown.ours.is_empty() {
            let api = kubeconfig::connect(
                &settings.assets().local_kubeconfig(),
                Duration::from_secs(2),
            )?;
            let stopping = installer::await_termination(&api);
            if let Err(timeout) = within(limit, "the temporary API server to stop", stopping).await
            {
                reporter.say(Kind::Host, format!("Going on, having {timeout}"));
            }
        }
        Ok(Observation::Removed)
    }
}

/// Runs `proving` until `limit` after `since`. It does not begin if that has passed.
async fn within_since<T>(
    since: Instant,
    limit: Duration,
    proving: impl Future<Output = T>,
) -> Result<T, Failure> {
    let left = limit.saturating_sub(since.elapsed());
    let outcome = match left.is_zero() && !limit.is_zero() {
        true => None,
        false => within(left, "the gates", proving).await.ok(),
    };
    let limit = duration::show(limit);
    outcome
        .ok_or_else(|| Failure::timed_out(format!("timed out after {limit} waiting for the gates")))
}
