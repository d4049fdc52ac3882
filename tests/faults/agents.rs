//! Plays systemd: starts the agent again whenever it fails, and kills it when the plan says so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lab::Run;

use crate::plan::{Fault, Plan};

const RESTART_PAUSE: Duration = Duration::from_millis(100);
const LOCK_IS_HELD: &str = "already running";

enum Slot {
    Due(Instant),
    Running {
        run: Run,
        doomed_at: Option<Instant>,
    },
    Succeeded,
}

pub struct Agents<'a> {
    plan: &'a Plan,
    command: Box<dyn Fn() -> Command + Send + 'a>,
    state_file: PathBuf,
    slots: Vec<Slot>,
    rng: Rng,
    random_kills_left: u32,
    steps_seen: HashSet<String>,
    fatal_step: usize,
    pub starts: usize,
    /// All that the agents that have ended said.
    pub output: String,
}

impl<'a> Agents<'a> {
    pub fn new(
        plan: &'a Plan,
        state: &Path,
        command: impl Fn() -> Command + Send + 'a,
    ) -> Agents<'a> {
        let mut rng = plan.rng("kills");
        let count = if plan.has(Fault::TwoAgents) { 2 } else { 1 };
        Agents {
            plan,
            command: Box::new(command),
            state_file: state.join("state.json"),
            slots: (0..count).map(|_| Slot::Due(Instant::now())).collect(),
            random_kills_left: if plan.has(Fault::KillAtRandom) {
                rng.u32(2..10)
            } else {
                0
            },
            steps_seen: HashSet::new(),
            fatal_step: rng.usize(1..30),
            rng,
            starts: 0,
            output: String::new(),
        }
    }

    pub fn have_succeeded(&self) -> bool {
        self.slots
            .iter()
            .all(|slot| matches!(slot, Slot::Succeeded))
    }

    /// Reacts to the durable steps that were just taken, and to exits.
    pub fn tend(&mut self, steps: Vec<String>) {
        for step in steps {
            let is_new = self.steps_seen.insert(step);
            let is_chosen =
                self.plan.has(Fault::KillAtOneStep) && self.steps_seen.len() == self.fatal_step;
            if is_new && (is_chosen || self.plan.has(Fault::KillAtEveryStep)) {
                self.kill();
            }
            if is_new && self.plan.has(Fault::DamagedState) && self.rng.bool() {
                self.kill();
                self.damage_state();
            }
        }
        for index in 0..self.slots.len() {
            let slot = std::mem::replace(&mut self.slots[index], Slot::Succeeded);
            self.slots[index] = self.advance(slot);
        }
    }

    /// Still JSON, so that the observer can go on reading it.
    fn damage_state(&self) {
        if self.state_file.exists() {
            std::fs::write(&self.state_file, "{}").unwrap();
        }
    }

    /// `kill -9` of those that run. They start again at the next [`Agents::tend`].
    pub fn kill(&mut self) {
        for slot in &mut self.slots {
            if let Slot::Running { run, .. } = slot {
                run.kill();
                self.output += &format!("{}(killed)\n", run.output());
                *slot = Slot::Due(Instant::now());
            }
        }
    }

    /// Runs the agent once more, as the next boot would.
    pub fn start_again(&mut self) {
        self.slots = vec![Slot::Due(Instant::now())];
    }

    fn advance(&mut self, slot: Slot) -> Slot {
        let now = Instant::now();
        match slot {
            Slot::Due(due) if due <= now => {
                self.starts += 1;
                let is_doomed = self.random_kills_left > 0;
                self.random_kills_left = self.random_kills_left.saturating_sub(1);
                let doomed_at =
                    is_doomed.then(|| now + Duration::from_micros(self.rng.u64(..300_000)));
                Slot::Running {
                    run: Run::spawn((self.command)()),
                    doomed_at,
                }
            }
            Slot::Running { mut run, doomed_at } => match run.status() {
                Some(status) => {
                    self.output += &format!("{}({status})\n", run.output());
                    if status.success() {
                        return Slot::Succeeded;
                    }
                    assert!(
                        status.code() == Some(1) && self.may_fail(&run.output()),
                        "the agent ended with {status}"
                    );
                    Slot::Due(now + RESTART_PAUSE)
                }
                None if doomed_at.is_some_and(|instant| instant <= now) => {
                    run.kill();
                    self.output += &format!("{}(killed)\n", run.output());
                    Slot::Due(now)
                }
                None => Slot::Running { run, doomed_at },
            },
            other => other,
        }
    }

    /// Only a bad disk or a rival may make the agent give up, and it must say which.
    fn may_fail(&self, output: &str) -> bool {
        let excuses = [
            (Fault::FullDisk, "space"),
            (Fault::ReadOnlyDisk, "read-only"),
            (Fault::TwoAgents, LOCK_IS_HELD),
        ];
        let output = output.to_lowercase();
        excuses
            .iter()
            .any(|(fault, words)| self.plan.has(*fault) && output.contains(words))
    }

    /// Unless one is killed, only one agent may do the work, however many were started.
    pub fn assert_took_turns(&self) {
        if self.plan.has(Fault::TwoAgents) && !self.output.contains("(killed)") {
            for words in ["Waiting for the API", "Handed off after"] {
                assert_eq!(
                    self.output.matches(words).count(),
                    1,
                    "agents that said {words:?}"
                );
            }
        }
    }

    /// Asserts that the faults that leave a trace in the output did take place.
    pub fn assert_were_disturbed(&self) {
        let traces = [
            (Fault::KillAtEveryStep, "(killed)"),
            (Fault::KillAtRandom, "(killed)"),
            (Fault::KillAtOneStep, "(killed)"),
            (Fault::DamagedState, "is damaged"),
            (Fault::JournaldGone, "journald is gone"),
        ];
        for (fault, trace) in traces {
            assert!(
                !self.plan.has(fault) || self.output.contains(trace),
                "{fault:?} did not take place"
            );
        }
    }
}
