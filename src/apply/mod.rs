//! The manifest engine: runs a plan against a server until every object exists.

mod admission;
mod controls;
mod narrator;
mod observer;
mod outcome;
mod planning;
mod readiness;
pub mod repairing;
mod schedule;
mod status;
mod unquoted;
mod write;

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use tokio::time::{Instant, sleep_until};

use crate::cluster::Api;
use crate::config::ApplySettings;
use crate::duration;
use crate::failure::Failure;
use crate::host::changes::Changes;
use crate::host::manifests::Manifests;
use crate::manifest::GroupKind;
use crate::plan::Stage;
use crate::report::{Event, Kind, Reporter};
use crate::state::progress::Counts;
pub use controls::Controls;
use narrator::Narrator;
use observer::Observer;
use outcome::Outcome;
use readiness::Readiness;
use schedule::{ObjectState, Schedule, Wait};
pub use status::overwrite_status;
use write::{Job, Notes};

const TICK: Duration = Duration::from_millis(250);
const RECONSIDER_EVERY: Duration = Duration::from_secs(60);
/// The server validates against a changed CRD a moment after the watch announces it.
const AFTER_CRD_CHANGE: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(2500)];

/// What to do when only rejected objects are left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRejection {
    WaitForAnEdit,
    GiveUp,
}

type Jobs = FuturesUnordered<LocalBoxFuture<'static, (usize, (Outcome, Notes))>>;

pub struct Engine {
    settings: ApplySettings,
    on_rejection: OnRejection,
    manifests: Manifests,
    changes: Changes,
    controls: Rc<Controls>,
    reporter: Reporter,
    narrator: Narrator,
    schedule: Schedule,
    /// The plan is out of date. It is made anew once no write is in flight.
    replan: bool,
    /// When to try rejected objects again: those of some kinds, or all.
    second_looks: Vec<(Instant, Option<Vec<GroupKind>>)>,
    created: usize,
    announced: Option<Counts>,
}

impl Engine {
    pub fn new(
        manifests: Manifests,
        settings: &ApplySettings,
        on_rejection: OnRejection,
        controls: Rc<Controls>,
        reporter: &Reporter,
    ) -> Self {
        let mut changes = Changes::new();
        changes.watch(&manifests);
        Self {
            settings: settings.clone(),
            on_rejection,
            manifests,
            changes,
            controls,
            reporter: reporter.clone(),
            narrator: Narrator::new(reporter),
            schedule: Schedule::default(),
            replan: true,
            second_looks: Vec::new(),
            created: 0,
            announced: None,
        }
    }

    /// Returns once every object exists or is skipped. It may be cancelled and run again,
    /// against the same server or another.
    pub async fn run(&mut self, api: &Api) -> Result<(), Failure> {
        let started = Instant::now();
        let mut observer = Observer::start(api);
        let mut jobs = Jobs::new();
        let mut next_tick = started;
        let mut published = None;
        self.replan = true;
        self.second_looks = vec![(started + RECONSIDER_EVERY, None)];

        loop {
            if self.replan && jobs.is_empty() {
                if self.controls.retry.get() {
                    observer = Observer::start(api);
                }
                self.plan();
                published = None;
            }
            self.advance(&mut observer, &mut jobs);

            if self.is_over(&observer) {
                // A last look, so that a file saved a moment ago is not left behind.
                if !self.reload() {
                    return self.conclude(&observer, started);
                }
                continue;
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                let is_settling =
                    self.narrator.has_unsaid() || self.readiness(&observer).has_stragglers();
                let revision = Some((self.schedule.revision, observer.revision(), is_settling));
                if std::mem::replace(&mut published, revision) != revision || is_settling {
                    self.publish(&observer);
                }
            }

            let due = self
                .schedule
                .next_due()
                .map_or(next_tick, |due| due.min(next_tick));
            tokio::select! {
                Some((position, (outcome, notes))) = jobs.next() => {
                    self.record(&observer, position, outcome, notes)?;
                }
                () = observer.wake.notified() => {}
                () = self.controls.changed.notified() => self.replan = true,
                () = self.changes.next() => drop(self.reload()),
                () = sleep_until(due) => {}
            }
        }
    }

    /// Runs for as long as it is left to, applying files that are added or unskipped later.
    /// `is_complete` is told each time that changes.
    pub async fn keep_applied(&mut self, api: &Api, is_complete: impl Fn(bool)) -> Failure {
        loop {
            is_complete(false);
            if let Err(failure) = self.run(api).await {
                return failure;
            }
            is_complete(true);
            loop {
                tokio::select! {
                    () = self.controls.changed.notified() => break,
                    () = self.changes.next() => if self.reload() { break },
                }
            }
        }
    }

    /// The objects that the server is believed to have.
    pub fn stored(&self) -> impl Iterator<Item = &crate::plan::Step> {
        let entries = self.schedule.entries().iter();
        entries
            .filter(|entry| matches!(entry.state, ObjectState::Done { .. }))
            .map(|entry| &entry.step)
    }

    /// Forgets what is done, for a server that has lost its data. The next run sends everything.
    pub fn start_over(&mut self) {
        self.schedule = Schedule::default();
        (self.created, self.announced) = (0, None);
    }

    fn readiness<'a>(&'a self, observer: &'a Observer) -> Readiness<'a> {
        Readiness {
            schedule: &self.schedule,
            observer,
        }
    }

    /// Frees what no longer waits, and starts every write whose turn it is.
    fn advance(&mut self, observer: &mut Observer, jobs: &mut Jobs) {
        let now = Instant::now();
        self.take_second_looks(observer, now);
        self.schedule.tick(now);
        for wait in self.readiness(observer).ended_waits() {
            self.schedule.release(&wait);
        }

        if self.replan || !observer.has_answered() {
            return;
        }

        let concurrency = usize::from(self.settings.concurrency);
        while let Some(position) = self.schedule.next(concurrency) {
            let (readiness, entry) = (self.readiness(observer), &self.schedule.entries()[position]);
            let step = &entry.step;
            if (concurrency == 1 || step.stage == Stage::Admission) && readiness.has_stragglers() {
                break;
            }
            if let Some(wait) = readiness.obstacle(entry) {
                self.schedule
                    .settle(position, ObjectState::Waiting(wait), now);
                continue;
            }
            let crd = observer
                .crd(&step.id.kind)
                .filter(|crd| crd.serves(&step.object.api_version));
            let job = Job {
                api: observer.api.clone(),
                discovery: observer.discovery.clone(),
                schemas: observer.schemas.clone(),
                resource: crd.map(|crd| crd.resource(&step.object.api_version)),
                id: step.id.clone(),
                object: step.object.clone(),
                repair: self.settings.repair,
                validation: self.settings.validate,
            };
            jobs.push(
                job.run()
                    .map(move |result| (position, result))
                    .boxed_local(),
            );
            self.schedule
                .launch(position, crd.is_some_and(observer::Crd::is_new));
        }
    }

    fn take_second_looks(&mut self, observer: &mut Observer, now: Instant) {
        let changed = observer.refresh();
        if !changed.is_empty() {
            self.second_looks
                .extend(AFTER_CRD_CHANGE.map(|pause| (now + pause, Some(changed.clone()))));
        }
        for (_, kinds) in self
            .second_looks
            .extract_if(.., |(due, _)| *due <= now)
            .collect::<Vec<_>>()
        {
            self.schedule
                .reconsider(|kind| kinds.as_ref().is_none_or(|kinds| kinds.contains(kind)));
            if kinds.is_none() {
                observer.schemas.forget();
                self.second_looks.push((now + RECONSIDER_EVERY, None));
            }
        }
    }

    fn record(
        &mut self,
        observer: &Observer,
        position: usize,
        outcome: Outcome,
        notes: Notes,
    ) -> Result<(), Failure> {
        let entry = &self.schedule.entries()[position];
        self.created += usize::from(outcome == Outcome::Done && !notes.existed);
        self.narrator.notes(entry, notes);
        let now = Instant::now();
        let state = match outcome {
            Outcome::Done => ObjectState::Done { at: now },
            Outcome::Later(delay) => ObjectState::Delayed(Rc::new(delay)),
            Outcome::KindMissing => {
                let api_version = entry.step.object.api_version.clone();
                ObjectState::Waiting(Wait::Kind {
                    api_version,
                    kind: entry.step.id.kind.clone(),
                })
            }
            Outcome::Rejected(diagnosis) => {
                self.narrator
                    .rejection(&narrator::locate(entry), &diagnosis);
                ObjectState::Rejected(diagnosis)
            }
        };
        let stops = self.settings.strict && matches!(state, ObjectState::Rejected(_));
        self.schedule.settle(position, state, now);
        if stops {
            return Err(rejection_failure(self.publish(observer)));
        }
        Ok(())
    }

    fn is_over(&self, observer: &Observer) -> bool {
        let has_rejects = || {
            let mut entries = self.schedule.entries().iter();
            entries.any(|entry| matches!(entry.state, ObjectState::Rejected(_)))
                || !self.broken_files().is_empty()
        };
        // Later rejections end a strict run as they come in.
        if self.settings.strict && self.schedule.revision == 0 && !self.replan && has_rejects() {
            return true;
        }
        if self.replan || !self.schedule.is_at_rest() {
            return false;
        }
        match self.on_rejection {
            OnRejection::GiveUp => self
                .schedule
                .waits()
                .all(|(wait, _)| self.readiness(observer).is_dead_end(wait)),
            OnRejection::WaitForAnEdit => self.schedule.open().next().is_none() && !has_rejects(),
        }
    }

    fn publish(&mut self, observer: &Observer) -> Counts {
        let files = self.manifests.files().filter(|file| file.problem.is_some());
        let (skipped, broken): (Vec<_>, Vec<_>) =
            files.partition(|file| self.controls.skips_file(&file.path));
        self.narrator.publish(
            &Readiness {
                schedule: &self.schedule,
                observer,
            },
            &broken,
            skipped.len(),
        )
    }

    fn conclude(&mut self, observer: &Observer, started: Instant) -> Result<(), Failure> {
        let counts = self.publish(observer);
        if counts.missing() > 0 {
            return Err(rejection_failure(counts));
        }
        if self.announced.replace(counts) != Some(counts) {
            let (took, created) = (
                duration::show(started.elapsed()),
                self.created.min(counts.done),
            );
            let message = format!(
                "Applied the manifests in {took}: {counts} ({created} created, {} already there)",
                counts.done - created
            );
            self.reporter
                .emit(Event::new(Kind::Applied, message).with("OBJECTS", counts.done));
        }
        Ok(())
    }
}

fn rejection_failure(counts: Counts) -> Failure {
    Failure::needs_person(format!("not everything was applied: {counts}"))
}
