//! Starts the writes whose turn it is, and takes in their outcomes.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::live::Live;
use super::lookup::{History, Lookup};
use super::observer::{Crd, Observer};
use super::outcome::Outcome;
use super::record::Mark;
use super::schedule::{ObjectState, Wait};
use super::throttle::Throttle;
use super::write::{Attempt, Job};
use super::{Engine, TICK, progress};
use crate::api::Api;
use crate::host::files::FileError;
use crate::manifest::GroupKind;
use crate::plan::Stage;
use crate::trace;

const RECONSIDER_EVERY: Duration = Duration::from_secs(60);
/// The server validates against a changed CRD a moment after the watch announces it.
const AFTER_CRD_CHANGE: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(2500)];
/// A look goes through every wait and CRD. For each of them the next look comes this much later,
/// so that looks take a fixed share of the time however many there are.
const PAUSE_PER_ITEM: Duration = Duration::from_micros(50);

/// What lasts for one run against one server.
pub struct Session {
    pub observer: Observer,
    pub live: Live,
    pub jobs: FuturesUnordered<LocalBoxFuture<'static, (usize, Attempt)>>,
    throttle: Throttle,
    history: Rc<History>,
    /// When to try rejected objects again: those of some kinds, or all.
    second_looks: Vec<(Instant, Option<Rc<HashSet<GroupKind>>>)>,
    looked_at: Instant,
    /// A write has ended or a watch has moved since the last look.
    pub has_news: bool,
    /// The last look had the watches' first answers.
    is_informed: bool,
    /// Objects have left the line for a moment, such as for a CRD that is being established.
    pub has_brief_waits: bool,
}

impl Session {
    pub fn start(api: &Api, concurrency: usize) -> Self {
        let now = Instant::now();
        let observer = Observer::start(api);
        Self {
            live: Live::new(api, &observer.wake),
            observer,
            jobs: FuturesUnordered::new(),
            throttle: Throttle::new(concurrency),
            history: Rc::default(),
            second_looks: vec![(now + RECONSIDER_EVERY, None)],
            looked_at: now,
            has_news: true,
            is_informed: false,
            has_brief_waits: false,
        }
    }
}

impl Engine {
    /// Without news it is still needed, since what discovery has said grows old.
    pub(super) fn next_look(&self, session: &Session) -> Instant {
        let items = self.schedule.cost_of_a_look() + session.observer.crd_count();
        let pause = PAUSE_PER_ITEM * items as u32;
        session.looked_at
            + if session.has_news {
                pause
            } else {
                TICK + 4 * pause
            }
    }

    /// When something is due without any event.
    pub(super) fn next_due(&self, session: &Session) -> Instant {
        let resumption = session.throttle.resumes_at(Instant::now());
        let others = [self.schedule.next_due(), resumption].into_iter().flatten();
        others.fold(self.next_look(session), Instant::min)
    }

    /// Takes in what the watches have seen, and frees what no longer waits.
    pub(super) fn look(&mut self, session: &mut Session) {
        let now = Instant::now();
        (session.looked_at, session.has_news) = (now, false);
        session.is_informed = session.observer.has_answered();
        self.take_second_looks(session, now);
        self.keep_vigil(session, now);
        for wait in self.readiness(session).ended_waits() {
            self.schedule.release(&wait);
        }
        session.has_brief_waits = self.readiness(session).has_brief_waits();
    }

    fn take_second_looks(&mut self, session: &mut Session, now: Instant) {
        let changed = Rc::new(session.observer.refresh());
        if !changed.is_empty() {
            let looks = AFTER_CRD_CHANGE.map(|pause| (now + pause, Some(changed.clone())));
            session.second_looks.extend(looks);
        }
        let due = session.second_looks.extract_if(.., |(due, _)| *due <= now);
        for (_, kinds) in due.collect::<Vec<_>>() {
            self.schedule
                .reconsider(|kind| kinds.as_ref().is_none_or(|kinds| kinds.contains(kind)));
            if kinds.is_none() {
                session.observer.schemas.forget();
                session.second_looks.push((now + RECONSIDER_EVERY, None));
            }
        }
    }

    pub(super) fn send(&mut self, session: &mut Session) -> Result<(), FileError> {
        let now = Instant::now();
        self.schedule.tick(now);
        if self.replan || !session.is_informed {
            return Ok(());
        }
        let limit = session.throttle.limit(now).unwrap_or(usize::MAX);
        while session.jobs.len() < limit
            && let Some(position) = self.schedule.next(self.concurrency)
        {
            if self.follow_course(session, position, false) {
                continue;
            }
            let (readiness, entry) = (self.readiness(session), &self.schedule.entries()[position]);
            let goes_last = self.concurrency == 1 || entry.step.stage == Stage::Admission;
            if goes_last && (session.has_brief_waits || self.schedule.held().next().is_some()) {
                break;
            }
            let mark = self.mark(&entry.step.id);
            let obstacle = match mark {
                Some(Mark::Stored) => None,
                _ => readiness.obstacle(entry),
            };
            let lookup = match (mark, &obstacle) {
                (_, Some(Wait::Kind { .. })) => None,
                (Some(Mark::Stored), _) => Some(Lookup::Stored),
                (Some(Mark::Created), _) => Some(Lookup::Created),
                (Some(Mark::InDoubt(version)), _) => {
                    Some(Lookup::InDoubt(version, session.history.clone()))
                }
                (_, Some(wait)) if !entry.is_absent && readiness.may_wait_in_vain(entry, wait) => {
                    Some(Lookup::BeforeWaiting)
                }
                (None, None) => self.lookup_for_hook(entry),
                _ => None,
            };
            let step = &entry.step;
            let replaces = step.is_run() && step.hook.is_some_and(|hook| hook.replaces);
            match obstacle {
                _ if lookup.is_some() => self.launch(session, position, lookup),
                Some(wait) => {
                    session.has_brief_waits |= readiness.is_brief(&wait);
                    session.has_news = true;
                    self.settle(position, ObjectState::Waiting(wait));
                }
                None => {
                    self.record_sending(position)?;
                    self.launch(session, position, replaces.then_some(Lookup::ToReplace));
                }
            }
        }
        Ok(())
    }

    pub(super) fn launch(&mut self, session: &Session, position: usize, lookup: Option<Lookup>) {
        let (observer, step) = (&session.observer, &self.schedule.entries()[position].step);
        let api_version = &step.object.api_version;
        let crd = observer
            .crd(&step.id.kind)
            .filter(|crd| crd.serves(api_version));
        let job = Job {
            api: observer.api.clone(),
            discovery: observer.discovery.clone(),
            schemas: observer.schemas.clone(),
            stored_names: self.stored_names.clone(),
            resource: crd.map(|crd| crd.resource(api_version)),
            id: step.id.clone(),
            object: step.object.clone(),
            repair: self.settings.repair,
            validation: self.settings.validate,
            saves_config: self.settings.save_config,
            kubeadm_done: self.settings.kubeadm_done.clone(),
        };
        let is_held = lookup.is_none() && crd.is_some_and(Crd::is_new);
        let job = job.run_as(lookup, step.clears_itself());
        let job = job.map(move |attempt| (position, attempt));
        session.jobs.push(job.boxed_local());
        self.schedule.launch(position, is_held);
    }

    pub(super) fn take_in(&mut self, session: &mut Session, position: usize, mut attempt: Attempt) {
        let api_version = &self.schedule.entries()[position].step.object.api_version;
        // An aggregated API may count its versions in an etcd of its own.
        if session.observer.aggregated(api_version).is_some() {
            attempt.notes.version = None;
        }
        let is_on_course = self.note_for_hooks(position, &attempt);
        self.record_attempt(position, &attempt, is_on_course);
        let (now, step) = (Instant::now(), &self.schedule.entries()[position].step);
        session.has_news = true;
        match &attempt.outcome {
            Outcome::Later(delay) if delay.is_overload => {
                let others = session.jobs.len();
                session.throttle.refused(others, delay.retry_after, now);
            }
            Outcome::Later(_) => {}
            _ => session.throttle.passed(now),
        }
        self.created += usize::from(attempt.outcome == Outcome::Done && !attempt.notes.existed);

        match attempt.stored_as {
            Some(name) => self.renamed.insert(step.id.clone(), step.renamed(&name)),
            None => self.renamed.remove(&step.id),
        };
        if !attempt.notes.is_empty() {
            let stored = self.renamed.get(&step.id).unwrap_or(step);
            self.publisher
                .add_notes(progress::locate(stored), attempt.notes);
        }
        if is_on_course {
            self.follow_course(session, position, true);
            return;
        }
        let state = match attempt.outcome {
            Outcome::Done => ObjectState::Done { at: now },
            Outcome::Absent => {
                self.schedule.put_back(position);
                return;
            }
            Outcome::Later(delay) => {
                if !delay.cause.reason.is_empty() {
                    (self.latest_reasons).insert(delay.cause.key(), delay.cause.clone());
                }
                ObjectState::Delayed(Rc::new(delay))
            }
            Outcome::Rejected(cause) => ObjectState::Rejected(Rc::new(cause)),
            Outcome::KindMissing => ObjectState::Waiting(Wait::Kind {
                api_version: step.object.api_version.clone(),
                kind: step.id.kind.clone(),
            }),
        };
        self.settle(position, state);
    }

    pub(super) fn settle(&mut self, position: usize, state: ObjectState) {
        trace::debug(|| format!("{} {state}", self.schedule.entries()[position].step.id));
        self.schedule.settle(position, state, Instant::now());
    }
}
