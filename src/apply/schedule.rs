//! Where each object of a plan stands, and which may go next. No I/O, and no clock of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use tokio::time::Instant;

use super::outcome::Delay;
use crate::backoff::Backoff;
use crate::diagnosis::Diagnosis;
use crate::manifest::{GroupKind, ObjectId};
use crate::plan::Step;

/// Something that a watch will announce.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Kind {
        api_version: String,
        kind: GroupKind,
    },
    Object(ObjectId),
    /// An earlier file's object of the same kind, whose create the server is holding.
    Turn(GroupKind),
    /// This webhook would block objects that are still to come.
    Webhook(ObjectId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ObjectState {
    New,
    Waiting(Wait),
    Delayed(Rc<Delay>),
    Rejected(Diagnosis),
    Done { at: Instant },
    Skipped,
}

impl ObjectState {
    /// Neither finished nor in need of a person.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::New | Self::Waiting(_) | Self::Delayed(_))
    }
}

pub struct Entry {
    pub step: Step,
    /// The last outcome; it stays while the object is tried again.
    pub state: ObjectState,
    /// What the server has said that it needs.
    pub learned: Vec<ObjectId>,
}

/// Objects that fail for one cause are retried through one trial at a time, so that a server
/// in trouble sees the same few requests however many objects there are.
struct RetryGroup {
    parked: BTreeSet<usize>,
    trial: Option<usize>,
    last_trial: usize,
    due: Instant,
    backoff: Backoff,
    keeps_order_until: Option<Instant>,
}

#[derive(Default)]
pub struct Schedule {
    entries: Vec<Entry>,
    positions: HashMap<ObjectId, usize>,
    crds: HashMap<GroupKind, usize>,
    open: BTreeSet<usize>,
    queued: BTreeSet<usize>,
    flying: BTreeSet<usize>,
    /// In flight, and held by the server because their CRD is new.
    held: BTreeSet<usize>,
    /// Those that later waves must wait for.
    in_line: BTreeSet<usize>,
    waiting: BTreeMap<Wait, BTreeSet<usize>>,
    groups: BTreeMap<String, RetryGroup>,
    /// Paces an object whose cause keeps changing, which no one group would.
    backoffs: HashMap<usize, Backoff>,
    pub revision: u64,
}

/// Ports, addresses and times within a message do not make it another cause.
pub fn cause_key(cause: &str) -> String {
    cause.replace(|c: char| c.is_ascii_digit(), "")
}

impl Schedule {
    pub fn new(steps: Vec<Step>, mut state_of: impl FnMut(&Step) -> ObjectState) -> Self {
        let mut schedule = Self {
            entries: Vec::with_capacity(steps.len()),
            ..Self::default()
        };
        for (position, step) in steps.into_iter().enumerate() {
            schedule.positions.insert(step.id.clone(), position);
            schedule.crds.extend(
                step.object
                    .defines
                    .clone()
                    .map(|(kind, _)| (kind, position)),
            );
            let state = state_of(&step);
            if state == ObjectState::New {
                schedule.open.insert(position);
                schedule.enqueue(position);
            }
            schedule.entries.push(Entry {
                step,
                state,
                learned: Vec::new(),
            });
        }
        schedule
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn find(&self, id: &ObjectId) -> Option<&Entry> {
        self.positions
            .get(id)
            .map(|position| &self.entries[*position])
    }

    /// The plan's CRD for a kind.
    pub fn definition(&self, kind: &GroupKind) -> Option<&Entry> {
        self.crds.get(kind).map(|position| &self.entries[*position])
    }

    pub fn open(&self) -> impl Iterator<Item = &Entry> {
        self.open.iter().map(|position| &self.entries[*position])
    }

    pub fn held(&self) -> impl Iterator<Item = &Entry> {
        self.held.iter().map(|position| &self.entries[*position])
    }

    /// Each wait, with the first object that it holds up.
    pub fn waits(&self) -> impl Iterator<Item = (&Wait, &Entry)> {
        self.waiting
            .iter()
            .filter_map(|(wait, members)| Some((wait, &self.entries[*members.first()?])))
    }

    /// Nothing moves, and nothing will until something outside changes.
    pub fn is_at_rest(&self) -> bool {
        self.queued.is_empty() && self.flying.is_empty() && self.groups.is_empty()
    }

    /// The next object whose turn it is. The caller must `launch` or `settle` it, or stop asking.
    pub fn next(&self, concurrency: usize) -> Option<usize> {
        // A held create only sleeps in the server, so many more of those can be afforded.
        let has_room =
            self.flying.len() - self.held.len() < concurrency && self.held.len() < 8 * concurrency;
        let position = *self.queued.first().filter(|_| has_room)?;
        let wave = |position: &usize| self.entries[*position].step.wave;
        self.in_line
            .first()
            .is_none_or(|first| wave(&position) <= wave(first))
            .then_some(position)
    }

    pub fn launch(&mut self, position: usize, held: bool) {
        self.queued.remove(&position);
        self.flying.insert(position);
        if held {
            self.held.insert(position);
            self.in_line.remove(&position);
        }
    }

    pub fn settle(&mut self, position: usize, state: ObjectState, now: Instant) {
        for set in [
            &mut self.queued,
            &mut self.flying,
            &mut self.held,
            &mut self.in_line,
            &mut self.open,
        ] {
            set.remove(&position);
        }
        self.end_trial(position, &state, now);
        match &state {
            ObjectState::Waiting(wait) => drop(
                self.waiting
                    .entry(wait.clone())
                    .or_default()
                    .insert(position),
            ),
            ObjectState::Delayed(delay) => self.join_group(position, delay, now),
            _ => drop(self.backoffs.remove(&position)),
        }
        if state.is_open() {
            self.open.insert(position);
        }
        self.revision += u64::from(self.entries[position].state != state);
        self.entries[position].state = state;
    }

    /// A trial that meets anything but the old failure clears the way for its group.
    fn end_trial(&mut self, position: usize, state: &ObjectState, now: Instant) {
        let ObjectState::Delayed(before) = &self.entries[position].state else {
            return;
        };
        let key = cause_key(&before.diagnosis.cause);
        let Some(group) = self
            .groups
            .get_mut(&key)
            .filter(|group| group.trial == Some(position))
        else {
            return;
        };
        if matches!(state, ObjectState::Delayed(after) if cause_key(&after.diagnosis.cause) == key)
        {
            group.trial = None;
            group.due = now + group.backoff.next_delay();
        } else if let Some(group) = self.groups.remove(&key) {
            group
                .parked
                .into_iter()
                .for_each(|member| self.enqueue(member));
        }
    }

    fn join_group(&mut self, position: usize, delay: &Delay, now: Instant) {
        let group = self
            .groups
            .entry(cause_key(&delay.diagnosis.cause))
            .or_insert_with(|| RetryGroup {
                parked: BTreeSet::new(),
                trial: None,
                last_trial: usize::MAX,
                due: now + self.backoffs.entry(position).or_default().next_delay(),
                backoff: Backoff::default(),
                keeps_order_until: (!delay.keeps_order.is_zero()).then(|| now + delay.keeps_order),
            });
        group.parked.insert(position);
        group.due = group.due.max(now + delay.retry_after);
        if group.keeps_order_until.is_some() {
            self.in_line.insert(position);
        }
        if !delay.needs.is_empty() {
            self.entries[position].learned.clone_from(&delay.needs);
        }
    }

    /// Sends out the trials that are due.
    pub fn tick(&mut self, now: Instant) {
        for group in self.groups.values_mut() {
            if group
                .keeps_order_until
                .take_if(|until| *until <= now)
                .is_some()
            {
                for member in group.parked.iter().chain(&group.trial) {
                    self.in_line.remove(member);
                }
            }
            if group.trial.is_some() || group.due > now {
                continue;
            }
            // Taking turns keeps one hopeless object from starving the rest. While the order
            // holds, only the first could go.
            let after_last = group
                .parked
                .range(group.last_trial..)
                .nth(1)
                .filter(|_| group.keeps_order_until.is_none());
            if let Some(&trial) = after_last.or(group.parked.first()) {
                group.parked.remove(&trial);
                (group.trial, group.last_trial) = (Some(trial), trial);
                self.queued.insert(trial);
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.groups
            .values()
            .filter(|group| group.trial.is_none())
            .map(|group| group.due)
            .min()
    }

    pub fn release(&mut self, wait: &Wait) {
        let members = self.waiting.remove(wait).unwrap_or_default();
        members.into_iter().for_each(|member| self.enqueue(member));
    }

    /// Tries the rejected objects of the chosen kinds again.
    pub fn reconsider(&mut self, chosen: impl Fn(&GroupKind) -> bool) {
        for (position, entry) in self.entries.iter().enumerate() {
            let is_rejected =
                matches!(entry.state, ObjectState::Rejected(_)) && entry.step.flaw.is_none();
            if is_rejected && chosen(&entry.step.id.kind) && !self.flying.contains(&position) {
                self.queued.insert(position);
            }
        }
    }

    fn enqueue(&mut self, position: usize) {
        self.queued.insert(position);
        self.in_line.insert(position);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::plan::tests::{config_map, plan};

    const SECOND: Duration = Duration::from_secs(1);

    fn schedule(files: &[&str]) -> Schedule {
        let files: Vec<_> = files
            .iter()
            .map(|name| (*name, config_map(&format!("c{name}"))))
            .collect();
        Schedule::new(plan(&files).steps, |_| ObjectState::New)
    }

    fn launch_all(schedule: &mut Schedule) -> Vec<usize> {
        std::iter::from_fn(|| {
            schedule
                .next(8)
                .inspect(|position| schedule.launch(*position, false))
        })
        .collect()
    }

    fn delayed(keeps_order: Duration, retry_after: Duration) -> ObjectState {
        ObjectState::Delayed(Rc::new(Delay {
            retry_after,
            ..Delay::retrying("down".into(), "", keeps_order)
        }))
    }

    #[test]
    fn a_wave_waits_for_writes_but_not_for_waiting_or_rejected_objects() {
        let (mut schedule, now) = (schedule(&["1-a", "1-b", "2-c"]), Instant::now());
        assert_eq!(launch_all(&mut schedule), [0, 1]);
        schedule.settle(
            0,
            ObjectState::Waiting(Wait::Object(ObjectId::of_namespace("n"))),
            now,
        );
        assert!(launch_all(&mut schedule).is_empty());
        schedule.settle(
            1,
            ObjectState::Rejected(Diagnosis {
                cause: "no".into(),
                fix: String::new(),
            }),
            now,
        );
        assert_eq!(launch_all(&mut schedule), [2]);
    }

    #[test]
    fn a_failing_object_keeps_its_place_only_for_a_while() {
        let (mut schedule, now) = (schedule(&["1-a", "2-b"]), Instant::now());
        launch_all(&mut schedule);
        schedule.settle(0, delayed(SECOND, 9 * SECOND), now);
        schedule.tick(now + SECOND / 2);
        assert!(launch_all(&mut schedule).is_empty());
        schedule.tick(now + 2 * SECOND);
        assert_eq!(launch_all(&mut schedule), [1], "Retry-After has not passed");
    }

    #[test]
    fn trials_take_turns_and_the_first_through_frees_the_rest() {
        let (mut schedule, mut now) = (schedule(&["a", "b", "c"]), Instant::now());
        let down = delayed(Duration::ZERO, Duration::ZERO);
        launch_all(&mut schedule)
            .into_iter()
            .for_each(|position| schedule.settle(position, down.clone(), now));
        for (trial, state) in [(0, down.clone()), (1, ObjectState::Done { at: now })] {
            now += 60 * SECOND;
            schedule.tick(now);
            assert_eq!(launch_all(&mut schedule), [trial]);
            schedule.settle(trial, state, now);
        }
        assert_eq!(launch_all(&mut schedule), [0, 2]);
    }

    #[test]
    fn under_any_run_of_failures_every_object_is_done_and_in_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut schedule, mut now) = (
                schedule(&["1-a", "1-b", "1-c", "2-d", "2-e", "3-f"]),
                Instant::now(),
            );
            let (mut flying, mut waves) = (Vec::new(), Vec::new());
            for _ in 0..500 {
                now += 10 * SECOND;
                schedule.tick(now);
                flying.extend(launch_all(&mut schedule));
                random.shuffle(&mut flying);
                let Some(position) = flying.pop() else {
                    continue;
                };
                let cause = ["reset", "refused", ""][random.usize(..3)];
                if cause.is_empty() {
                    waves.push(schedule.entries[position].step.wave);
                    schedule.settle(position, ObjectState::Done { at: now }, now);
                } else {
                    schedule.settle(
                        position,
                        ObjectState::Delayed(
                            Delay::retrying(cause.into(), "", 9999 * SECOND).into(),
                        ),
                        now,
                    );
                }
            }
            assert!(
                schedule.is_at_rest() && waves.len() == 6 && waves.is_sorted(),
                "seed {seed}: {waves:?}"
            );
        }
    }
}
