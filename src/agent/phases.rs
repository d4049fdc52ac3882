//! The phases of `start`. Each can be repeated, so a resumed run goes through them again.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::control_plane::{Edits, InstallPlan, Teardown};
use super::installer;
use crate::apply::{Controls, Engine, OnRejection};
use crate::cluster::{Api, kubeconfig};
use crate::config::Settings;
use crate::csr::Approver;
use crate::diagnosis::{Cause, Severity};
use crate::doctor;
use crate::duration::within;
use crate::failure::Failure;
use crate::handoff::Handoff;
use crate::host::manifests::Manifests;
use crate::report::{Event, Kind, Reporter};
use crate::state::{Phase, Store};

/// Gates that held longer ago than this are checked again before teardown.
const GATES_STAY_FRESH: Duration = Duration::from_millis(500);

pub struct Driver<'a> {
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub reporter: &'a Reporter,
    pub controls: Rc<Controls>,
}

impl Driver<'_> {
    pub async fn all_phases(&self) -> Result<(), Failure> {
        if self.store.state().phase < Phase::TearingDown {
            self.bring_up().await?;
        }
        self.reporter.ready();
        self.enter(Phase::TearingDown)?;
        self.tear_down().await?;
        if self.settings.report_complete && self.store.state().abandoned.is_none() {
            let api = self.cluster_api()?;
            within(
                self.settings.api_timeout,
                "the API",
                installer::report_complete(&api, self.reporter),
            )
            .await?;
        }
        Ok(self.store.update(|state| state.advance(Phase::Finished))?)
    }

    fn enter(&self, phase: Phase) -> Result<(), Failure> {
        self.store.update(|state| state.advance(phase))?;
        self.reporter.enter(phase);
        Ok(())
    }

    /// Ends with every object stored and both events created.
    async fn bring_up(&self) -> Result<(), Failure> {
        let settings = self.settings;
        self.reporter.enter(Phase::Checking);
        let manifests = Manifests::read(&settings.assets().manifest_roots());
        let was_extinguished = self.store.state().extinguished;
        self.check(&manifests)?;
        self.reporter.ready();
        let mut engine = Engine::new(
            manifests,
            &settings.apply,
            OnRejection::WaitForAnEdit,
            self.controls.clone(),
            self.reporter,
        );

        if !was_extinguished {
            self.light()?;
            tokio::select! {
                result = self.run_control_plane(&mut engine) => result?,
                never = self.warn_about_images() => match never {},
            }
            if !settings.tear_down_early {
                return Ok(());
            }
        }
        self.enter(Phase::Finishing)?;
        self.tear_down().await?;
        let api = self.cluster_api()?;
        within(
            settings.assets_create_timeout,
            "the last manifests",
            engine.run(&api),
        )
        .await??;
        self.announce_finished(&api).await
    }

    fn check(&self, manifests: &Manifests) -> Result<(), Failure> {
        let mut findings = doctor::preflight(self.settings, &self.store.state(), manifests);
        let fatal = findings.iter().position(|finding| finding.stops_start);
        let fatal = fatal.map(|position| findings.remove(position));
        self.warn(&findings);
        match fatal {
            Some(finding) => {
                Err(Failure::needs_person(finding.statement()).with_fix(finding.fix.in_one_line()))
            }
            None => Ok(()),
        }
    }

    /// Runs beside the phases, since a registry can be slow and the image may be on the host.
    async fn warn_about_images(&self) -> std::convert::Infallible {
        self.warn(&doctor::static_pod_images(self.settings).await);
        std::future::pending().await
    }

    fn warn(&self, findings: &[Cause]) {
        for finding in findings
            .iter()
            .filter(|finding| finding.severity <= Severity::Warning)
        {
            let fix = finding.fix.in_one_line();
            let event = Event::new(
                Kind::Finding,
                format!("{}. Fix: {fix}", finding.statement()),
            );
            self.reporter
                .emit(event.with("FINDING", &finding.id).with("FIX", fix));
        }
    }

    fn light(&self) -> Result<(), Failure> {
        self.enter(Phase::Lighting)?;
        let plan = InstallPlan::plan(&self.store.state(), Edits::Keep)?;
        for path in &plan.edited {
            let message = format!(
                "{} was edited, and is left so; to restore it, run: pilotlight recover restart",
                path.display()
            );
            self.reporter.say(Kind::Host, message);
        }
        Ok(plan.carry_out(self.store)?)
    }

    /// Ends when the temporary control plane may go.
    async fn run_control_plane(&self, engine: &mut Engine) -> Result<(), Failure> {
        let settings = self.settings;
        self.enter(Phase::WaitingForApi)?;
        let kubeconfig = settings.assets().local_kubeconfig();
        let waiting =
            installer::await_api(&kubeconfig, settings.apply.request_timeout, self.reporter);
        let api = within(settings.api_timeout, "the API", waiting).await??;

        self.enter(Phase::Applying)?;
        let mut approver = settings.approve_csrs.then(|| {
            let api_names = self
                .cluster_api()
                .map(|api| api.host().to_string())
                .into_iter()
                .collect();
            Approver::new(
                &api,
                &settings.nodes,
                api_names,
                &self.store.dir.path(),
                self.reporter,
            )
        });
        let approving = async {
            match &mut approver {
                Some(approver) => approver.run().await,
                None => std::future::pending().await,
            }
        };
        let (completion, is_complete) = watch::channel(false);
        let applying = engine.keep_applied(&api, |complete| {
            completion.send_replace(complete);
        });
        tokio::select! {
            failure = applying => return Err(failure),
            result = self.hand_off(&api, is_complete) => result?,
            never = approving => match never {},
        }
        if let Some(approver) = &mut approver {
            approver.sweep().await;
        }
        doctor::vigil::before_teardown(settings, self.store, self.reporter).await;
        super::publish::before_teardown(settings, self.store, self.reporter).await;
        if settings.tear_down_early {
            Ok(())
        } else {
            self.announce_finished(&api).await
        }
    }

    async fn hand_off(
        &self,
        api: &Api,
        mut is_complete: watch::Receiver<bool>,
    ) -> Result<(), Failure> {
        let settings = self.settings;
        let mut gates = Handoff::new(api, settings, self.reporter);
        let mut gates_held = None;
        if self.store.state().phase < Phase::HandingOff {
            within(settings.gates_timeout, "the gates", gates.settle()).await?;
            gates_held = Some(Instant::now());
        }

        if self.store.state().phase < Phase::Finishing {
            self.enter(Phase::HandingOff)?;
            let event = installer::create_event(
                api,
                "bootstrap-success",
                "The masters are ready to take over",
                self.reporter,
            );
            within(settings.api_timeout, "the API", event).await?;
            if let Some(event) = settings
                .tear_down_event
                .as_ref()
                .filter(|event| !event.name.is_empty())
            {
                within(
                    settings.gates_timeout,
                    "the tear-down event",
                    installer::await_event(api, event, self.reporter),
                )
                .await?;
            }
        }

        if !settings.tear_down_early {
            self.enter(Phase::Finishing)?;
        }
        // The last manifests can take an hour, and a master may fail in that time.
        loop {
            if !settings.tear_down_early {
                let stored = async { is_complete.wait_for(|complete| *complete).await.map(drop) };
                within(settings.assets_create_timeout, "the last manifests", stored)
                    .await?
                    .map_err(Failure::failed)?;
            }
            if gates_held
                .take()
                .is_none_or(|at| at.elapsed() > GATES_STAY_FRESH)
            {
                within(settings.gates_timeout, "the gates", gates.confirm()).await?;
            }
            if settings.tear_down_early || *is_complete.borrow() {
                return Ok(());
            }
        }
    }

    async fn announce_finished(&self, api: &Api) -> Result<(), Failure> {
        let event = installer::create_event(
            api,
            "bootstrap-finished",
            "All manifests are applied",
            self.reporter,
        );
        within(self.settings.api_timeout, "the API", event).await
    }

    async fn tear_down(&self) -> Result<(), Failure> {
        let teardown = Teardown::plan(&self.store.state());
        for path in &teardown.replaced {
            self.reporter.say(
                Kind::Host,
                format!(
                    "{} now holds another pod, and is left alone",
                    path.display()
                ),
            );
        }
        teardown.carry_out(self.store)?;

        let limit = self.settings.tear_down_termination_timeout;
        if limit.is_zero() || teardown.ours.is_empty() {
            return Ok(());
        }
        let api = kubeconfig::connect(
            &self.settings.assets().local_kubeconfig(),
            Duration::from_secs(2),
        )?;
        if let Err(timeout) = within(
            limit,
            "the temporary API server to stop",
            installer::await_termination(&api),
        )
        .await
        {
            self.reporter
                .say(Kind::Host, format!("Going on, having {timeout}"));
        }
        Ok(())
    }

    fn cluster_api(&self) -> Result<Api, Failure> {
        Ok(kubeconfig::connect(
            &self.settings.assets().cluster_kubeconfig(),
            self.settings.apply.request_timeout,
        )?)
    }
}
