//! Gathers what a proof needs, and says what is lacking until there is one.

use std::time::Duration;

use super::applier::{Applier, Interruption};
use super::approving::Approving;
use super::control_plane;
use crate::api::Api;
use crate::cause::{Cause, Failure, Id, Source};
use crate::config::Settings;
use crate::doctor::when_stalled;
use crate::handoff::{GateSample, Handoff};
use crate::kubeadm::KubeadmRecord;
use crate::lifecycle::{Objects, Proof};
use crate::report::{Kind, Notice, Reporter};
use crate::state::Store;

/// For what no watch announces: etcd's members, kubeadm and the asset folder.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Each look at a proof costs a list for every kind, so they grow rarer.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// A look at the gates that is older than this is repeated, so that the proof does not lapse.
const STALE_AFTER: Duration = Duration::from_secs(1);

pub struct Prover<'a> {
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub reporter: &'a Reporter,
    pub applier: &'a Applier,
    pub approving: &'a Approving,
}

impl Prover<'_> {
    /// Whether manifests/ is where it should be.
    pub fn folder(&self) -> Result<Result<(), Cause>, Failure> {
        let assets = self.settings.assets();
        if !self.store.state().had_manifests && assets.manifests().is_dir() {
            self.store.update(|state| state.had_manifests = true)?;
        }
        let missing = assets.missing_manifests(self.store.state().had_manifests);
        Ok(missing.map_or(Ok(()), Err))
    }

    pub async fn await_objects(&self) {
        self.wait_out(|| self.folder().ok()?.err()).await;
        self.applier.completion().await;
    }

    /// Returns once everything that teardown needs was seen to hold.
    pub async fn prove(
        &self,
        api: &Api,
        gates: &mut Handoff<'_>,
        with_objects: bool,
    ) -> Result<Proof, Interruption> {
        // A kubeadm that still runs would write the pods of a retired host again.
        self.wait_out(|| self.kubeadm_at_work()).await;
        let audit = async || {
            if with_objects {
                self.report_deleted(api).await;
            }
        };
        // Both only report. The proof rests on what is seen after them.
        tokio::join!(
            when_stalled::before_teardown(api, self.store, self.reporter),
            audit()
        );
        let mut pause = LOOK_AGAIN_AFTER;
        loop {
            self.approving.sweep().await;
            let (look, objects) = self.look(api, gates, with_objects).await?;
            let gates_hold = look.gates_hold();
            match look.prove(objects) {
                Ok(proof) => return Ok(proof),
                Err(lacks) => self.say(lacks),
            }
            if gates_hold {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            } else {
                gates.wait(false).await;
                pause = LOOK_AGAIN_AFTER;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            audit().await;
        }
    }

    /// Going through 100,000 objects takes a slow host longer than a proof lasts. So they come
    /// before the gates, and afterwards the engine has only to see that no file has changed.
    async fn look(
        &self,
        api: &Api,
        gates: &mut Handoff<'_>,
        with_objects: bool,
    ) -> Result<(GateSample, Option<Objects>), Interruption> {
        let pods = || control_plane::pods_to_ask(&self.store.state());
        if !with_objects {
            return Ok((gates.look(&pods()).await, None));
        }
        let same_cluster = self.look_at_cluster(api).await?;
        // Until the engine is at rest, its planning can outlast the deadlines of the gates' calls.
        self.applier.completion().await;
        let mut look = gates.look(&pods()).await;
        self.applier.finish(api).await?;
        if look.age() > STALE_AFTER {
            look = gates.look(&pods()).await;
        }
        Ok((look, Some(self.objects(same_cluster)?)))
    }

    /// What an early teardown still owes.
    pub async fn confirm_objects(&self, api: &Api) -> Result<(), Interruption> {
        loop {
            self.report_deleted(api).await;
            let same_cluster = self.look_at_cluster(api).await?;
            self.applier.finish(api).await?;
            let lacks = self.objects(same_cluster)?.lacks();
            if lacks.is_empty() {
                return Ok(());
            }
            self.say(lacks);
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    async fn report_deleted(&self, api: &Api) {
        self.applier.completion().await;
        let kubeconfig = self.settings.assets().cluster_kubeconfig();
        self.applier.report_deleted(api, &kubeconfig).await;
    }

    async fn look_at_cluster(&self, api: &Api) -> Result<Result<(), Cause>, Interruption> {
        self.applier.completion().await;
        self.applier.same_cluster(api).await
    }

    fn objects(&self, same_cluster: Result<(), Cause>) -> Result<Objects, Failure> {
        Ok(Objects {
            all_done: self.folder()?,
            same_cluster,
        })
    }

    fn kubeadm_at_work(&self) -> Option<Cause> {
        let record = KubeadmRecord::read(&self.store.dir).filter(|record| !record.is_done())?;
        let summary = format!("kubeadm {} has not finished on this host", record.command);
        Some(Cause::note(Id::KubeadmAwaited, summary))
    }

    async fn wait_out(&self, open_cause: impl Fn() -> Option<Cause>) {
        while let Some(cause) = open_cause() {
            let notice = Notice::of_wait(cause).after(LOOK_AGAIN_AFTER);
            self.reporter.observe(Source::Phase, vec![notice]);
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
        self.say(Vec::new());
    }

    /// The gates say for themselves what they lack.
    fn say(&self, lacks: Vec<Cause>) {
        let others = lacks.into_iter().filter(|cause| cause.id != Id::GateClosed);
        let notices = others.map(|cause| Notice::of(Kind::Finding, cause).after(LOOK_AGAIN_AFTER));
        self.reporter.observe(Source::Phase, notices.collect());
    }
}
