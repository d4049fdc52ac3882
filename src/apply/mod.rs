//! The manifest engine: runs a plan against a server until every object exists.

mod alike;
mod controls;
pub mod dry_run;
pub mod generated;
mod hooks;
mod live;
mod lookup;
mod notices;
mod observer;
mod outcome;
mod patience;
mod planning;
mod progress;
mod publishing;
mod readiness;
mod record;
mod remarks;
pub mod repairing;
mod resuming;
mod retry_groups;
mod schedule;
mod sending;
mod status;
mod superseding;
mod throttle;
mod unquoted;
mod vigil;
mod waits;
mod write;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep_until};

use crate::api::Api;
use crate::cause::{Cause, Failure, Id, Key};
use crate::config::ApplySettings;
use crate::duration;
use crate::host::changes::Changes;
use crate::host::manifests::Manifests;
use crate::host::process::descriptor_limit;
use crate::manifest::ObjectId;
use crate::plan::Step;
use crate::report::{Event, Kind, Notice, Reporter};
use crate::state::progress::Counts;
pub use controls::Controls;
pub use generated::StoredNames;
use hooks::Hooks;
use outcome::Outcome;
use publishing::Publisher;
use readiness::Readiness;
use record::Record;
pub use record::was_stored;
pub use resuming::{Past, WITNESS, cluster_unconfirmed};
use schedule::{ObjectState, Schedule};
use sending::Session;
pub use status::overwrite_status;
use vigil::Vigil;
use waits::Waits;

const TICK: Duration = Duration::from_millis(250);
/// Publishing goes through every object that is not done, so with many it comes less often.
const TICK_PER_OBJECT: Duration = Duration::from_micros(200);
/// Each distinct cause is also worded, compared and saved, which costs several times as much.
const TICK_PER_CAUSE: Duration = Duration::from_micros(800);

/// For watches, manifests and the state, which writes must not starve.
const SPARE_DESCRIPTORS: usize = 32;

/// What to do when only rejected objects are left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRejection {
    WaitForAnEdit,
    GiveUp,
}

pub struct Engine {
    settings: ApplySettings,
    concurrency: usize,
    on_rejection: OnRejection,
    /// Until it has ended, `manifests` is empty and nothing is planned.
    reading: Option<LocalBoxFuture<'static, Manifests>>,
    manifests: Manifests,
    changes: Changes,
    controls: Rc<Controls>,
    reporter: Reporter,
    publisher: Publisher,
    schedule: Schedule,
    hooks: Hooks,
    vigil: Vigil,
    duplicates: Vec<Notice>,
    stored_names: Rc<StoredNames>,
    /// The objects with `generateName` that the server has under another name than the plan's.
    renamed: HashMap<ObjectId, Step>,
    /// Of the objects that share a fault only one is tried at a time, so its answer speaks for all.
    latest_reasons: HashMap<Key, Cause>,
    /// The plan is out of date. It is made anew once no write is in flight.
    replan: bool,
    /// The last run came to its end, with every object done or skipped.
    has_concluded: bool,
    broken_files: usize,
    /// Of the cluster that is being written to, once it is known which that is.
    record: Option<Record>,
    created: usize,
    announced: Option<Counts>,
}

impl Engine {
    pub fn new(
        reading: impl Future<Output = Manifests> + 'static,
        settings: &ApplySettings,
        on_rejection: OnRejection,
        controls: Rc<Controls>,
        reporter: &Reporter,
    ) -> Self {
        // The pool of connections can come to hold more than are ever in use at once.
        let affordable = descriptor_limit().saturating_sub(SPARE_DESCRIPTORS) / 2;
        Self {
            settings: settings.clone(),
            concurrency: usize::from(settings.concurrency).min(affordable.max(1)),
            on_rejection,
            reading: Some(Box::pin(reading)),
            manifests: Manifests::default(),
            changes: Changes::new(),
            controls,
            reporter: reporter.clone(),
            publisher: Publisher::new(reporter),
            schedule: Schedule::default(),
            hooks: Hooks::default(),
            vigil: Vigil::default(),
            duplicates: Vec::new(),
            stored_names: Rc::default(),
            renamed: HashMap::new(),
            latest_reasons: HashMap::new(),
            replan: true,
            has_concluded: false,
            broken_files: 0,
            record: None,
            created: 0,
            announced: None,
        }
    }

    /// Returns once every object exists or is skipped. It may be cancelled and run again,
    /// against the same server or another.
    pub async fn run(&mut self, api: &Api) -> Result<(), Failure> {
        let started = Instant::now();
        let mut session = Session::start(api, self.concurrency);
        let mut next_tick = started;
        let mut published = None;
        self.replan = !self.is_complete();
        self.has_concluded = false;
        let cluster = self.identify_cluster(api).await;
        self.await_manifests().await;
        self.open_record(cluster)?;

        loop {
            if self.replan && session.jobs.is_empty() {
                if self.controls.retry.get() {
                    session = Session::start(api, self.concurrency);
                }
                self.plan();
                published = None;
            }
            let looks = Instant::now() >= self.next_look(&session);
            if looks {
                self.look(&mut session);
            }
            (self.controls.rejected).set(self.rejected_count());
            if self.must_stop() {
                return self.conclude(&session, started);
            }
            self.send(&mut session)?;

            if looks && self.is_over(&session) {
                // A last look, so that a file saved a moment ago is not left behind.
                if !self.reload() {
                    return self.conclude(&session, started);
                }
                continue;
            }
            if Instant::now() >= next_tick {
                let revision = Some((self.schedule.revision, session.observer.revision()));
                if published != revision {
                    self.publish(&session);
                }
                // A brief wait becomes a cause just by lasting.
                published = revision.filter(|_| !session.has_brief_waits);
                self.publisher.tell_if_settled();
                self.sync_record(session.jobs.is_empty())?;
                next_tick = Instant::now() + self.pause_after_publishing();
            }

            // The jobs run only below, so each is on record before it is sent.
            self.flush_record()?;
            let due = self.next_due(&session).min(next_tick);
            tokio::select! {
                Some((position, attempt)) = session.jobs.next() => {
                    self.take_in(&mut session, position, attempt);
                }
                () = session.observer.wake.notified() => session.has_news = true,
                () = self.controls.changed.notified() => self.replan |= self.controls.is_news.get(),
                () = self.changes.next() => drop(self.reload()),
                () = sleep_until(due) => {}
            }
        }
    }

    /// Runs for as long as it is left to, applying files that are added or unskipped later.
    /// `is_complete` is told each time that changes.
    pub async fn keep_applied(&mut self, api: &Api, is_complete: impl Fn(bool)) -> Failure {
        loop {
            if !self.is_complete() {
                is_complete(false);
                if let Err(failure) = self.run(api).await {
                    return failure;
                }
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

    /// Whether nothing is known to have changed since a run ended well.
    fn is_complete(&self) -> bool {
        self.has_concluded && !self.replan && !self.controls.is_news.get()
    }

    /// The objects that the server should still have, under the names that they have there.
    pub fn stored(&self) -> impl Iterator<Item = &Step> {
        let entries = self.schedule.entries().iter();
        entries
            .filter(|entry| matches!(entry.state, ObjectState::Done { .. }))
            .filter(|entry| !entry.step.clears_itself())
            .map(|entry| self.renamed.get(&entry.step.id).unwrap_or(&entry.step))
    }

    /// Forgets what is done, for a server that has lost its data. The next run asks which cluster
    /// it has before it.
    pub fn start_over(&mut self) {
        (self.record, self.has_concluded) = (None, false);
        self.schedule = Schedule::default();
        (self.hooks, self.vigil) = Default::default();
        self.renamed.clear();
        (self.created, self.announced) = (0, None);
    }

    pub fn controls(&self) -> Rc<Controls> {
        self.controls.clone()
    }

    fn readiness<'a>(&'a self, session: &'a Session) -> Readiness<'a> {
        Readiness {
            schedule: &self.schedule,
            observer: &session.observer,
            hooks: &self.hooks,
            vigil: &self.vigil,
        }
    }

    fn rejected_count(&self) -> usize {
        self.schedule.rejected_count() + self.broken_files
    }

    fn must_stop(&self) -> bool {
        self.settings.strict && !self.replan && self.rejected_count() > 0
    }

    fn is_over(&self, session: &Session) -> bool {
        if self.replan || !self.schedule.is_at_rest() || self.awaits_a_writer() {
            return false;
        }
        match self.on_rejection {
            OnRejection::GiveUp => {
                let readiness = self.readiness(session);
                let mut waits = Waits::new(&readiness);
                self.schedule
                    .waits()
                    .all(|(wait, _)| waits.is_dead_end(wait))
            }
            OnRejection::WaitForAnEdit => {
                self.schedule.unfinished_count() == 0 && self.broken_files == 0
            }
        }
    }

    fn publish(&mut self, session: &Session) -> Counts {
        let (counts, blocked) = self.survey(&self.readiness(session));
        let mut notices = self.duplicates.clone();
        notices.extend(notices::of_blocked(&blocked, |path| {
            self.manifests.has_vanished(path)
        }));
        self.publisher.publish(counts, blocked, notices);
        counts
    }

    fn pause_after_publishing(&self) -> Duration {
        let objects = self.schedule.unfinished_count() as u32;
        let causes = self.publisher.cause_count() as u32;
        TICK.max(TICK_PER_OBJECT * objects + TICK_PER_CAUSE * causes)
    }

    fn conclude(&mut self, session: &Session, started: Instant) -> Result<(), Failure> {
        self.sync_record(true)?;
        let counts = self.publish(session);
        self.publisher.tell();
        if counts.missing() > 0 {
            let cause = format!("not everything was applied: {counts}");
            return Err(Failure::needs_person(cause).with_id(Id::ManifestRejected));
        }
        self.has_concluded = true;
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
