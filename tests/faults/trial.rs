//! One bootstrap under one plan. One thread tends the agents while another plays the plan's steps.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lab::process::with_journald;
use lab::{Cluster, PATIENCE, until};
use serde_json::Value;

use crate::agents::Agents;
use crate::clock::{self, Clock};
use crate::disk::Disk;
use crate::network::{self, Network};
use crate::observer::Observer;
use crate::plan::{Fault, Plan, Step};
use crate::temptation::Temptation;
use crate::world::World;

/// Short, so that a kill lands close behind the step that caused it.
const TICK: Duration = Duration::from_micros(200);

pub struct Outcome {
    pub stored: Value,
    pub starts: usize,
}

struct Trial<'a> {
    plan: &'a Plan,
    world: &'a World<'a>,
    disk: Option<&'a Disk>,
    clock: Option<&'a Clock>,
    temptation: Temptation<'a>,
    agents: Mutex<Agents<'a>>,
    is_teardown_forbidden: AtomicBool,
    gates_may_hold: AtomicBool,
    is_abandoned: AtomicBool,
}

/// Panics if an invariant breaks.
pub fn run(cluster: &Cluster, plan: &Plan) -> Outcome {
    let mut world = World::new(cluster, plan);
    let needs_disk = plan.has(Fault::FullDisk) || plan.has(Fault::ReadOnlyDisk);
    let disk = needs_disk.then(|| Disk::mount(&world.host.root().join("disk")));
    if let Some(disk) = &disk {
        world.host.state = disk.path().join("state");
    }
    let clock = plan.has(Fault::ClockJump).then(|| Clock::new(&world.host));
    let network = Network::for_plan(plan, &world);
    let trial = Trial {
        plan,
        world: &world,
        disk: disk.as_ref(),
        clock: clock.as_ref(),
        temptation: Temptation::prepare(plan, &world),
        is_teardown_forbidden: AtomicBool::new(plan.faults[0].forbids_teardown()),
        agents: Mutex::new(Agents::new(plan, &world.host.state, || {
            agent_command(plan, &world, clock.as_ref())
        })),
        gates_may_hold: AtomicBool::new(false),
        is_abandoned: AtomicBool::new(false),
    };

    let stored = catch_unwind(AssertUnwindSafe(|| {
        trial.play();
        trial.agents().assert_were_disturbed();
        trial.agents().assert_took_turns();
        network.iter().for_each(Network::assert_has_struck);
        clock
            .iter()
            .for_each(|clock| clock.assert_was_seen(&world.host));
        trial.temptation.assert_resisted(&trial.agents().output);
        world.assert_invariants(plan, &trial.agents().output);
        world.stored()
    }));
    let mut agents = trial.agents();
    agents.kill();
    match stored {
        Ok(stored) => Outcome {
            stored,
            starts: agents.starts,
        },
        Err(panic) => {
            println!(
                "steps: {:?}\n--- the agents' output ---\n{}",
                plan.steps, agents.output
            );
            resume_unwind(panic)
        }
    }
}

fn agent_command(plan: &Plan, world: &World, clock: Option<&Clock>) -> Command {
    let flags = [
        // A number would be a person's word, which overrules the file.
        if plan.has(Fault::FewerMasters) {
            "--masters=all"
        } else {
            "--masters=2"
        },
        "--probe-masters=off",
        "--report-complete",
        "--tear-down-delay=50ms",
    ];
    let mut command = world.host.start_command(&flags);
    command
        .arg(format!("--tear-down-early={}", plan.tear_down_early))
        .arg(network::REQUEST_TIMEOUT);
    if let Some(clock) = clock {
        clock.govern(&mut command);
    }
    if plan.has(Fault::JournaldGone) {
        command.env(
            "KILL_JOURNALD_AFTER",
            format!("0.{:03}", plan.rng("journald").u32(30..120)),
        );
        return with_journald(&command);
    }
    command
}

impl<'a> Trial<'a> {
    fn agents(&self) -> MutexGuard<'_, Agents<'a>> {
        self.agents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn play(&self) {
        let mut observer = Observer::new(&self.world.host);
        thread::scope(|scope| {
            scope.spawn(|| self.or_abandon(|| self.take_steps()));
            self.or_abandon(|| self.tend_until_success(&mut observer));
        });
        assert!(
            observer.teardown_has_begun,
            "no static pod was ever removed"
        );
        self.agents().start_again();
        self.tend_until_success(&mut observer);
    }

    /// Keeps one thread from waiting on the other after that has failed.
    fn or_abandon(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            self.is_abandoned.store(true, SeqCst);
            resume_unwind(panic);
        }
    }

    fn tend_until_success(&self, observer: &mut Observer) {
        let deadline = Instant::now() + PATIENCE;
        while !self.is_abandoned.load(SeqCst) {
            let has_succeeded = self.agents().have_succeeded();
            let steps = observer.new_steps();
            let is_over = observer.teardown_has_begun || has_succeeded;
            assert!(
                !is_over || self.gates_may_hold.load(SeqCst),
                "teardown came before the gates held"
            );
            assert!(
                !is_over || !self.is_teardown_forbidden.load(SeqCst),
                "teardown came while the fault lasted"
            );
            if has_succeeded {
                return;
            }
            assert!(Instant::now() < deadline, "the bootstrap did not finish");
            self.agents().tend(steps);
            sleep(TICK);
        }
    }

    fn take_steps(&self) {
        let world = self.world;
        let mut masters_left = world.masters.iter();
        for (pause, step) in &self.plan.steps {
            sleep(*pause);
            match step {
                Step::LetItWork => until("the agent applies something", || {
                    world.has_begun_applying() || self.is_abandoned.load(SeqCst)
                }),
                Step::CreateNamespace => drop(world.cluster.create(&world.later_namespace)),
                Step::MasterReady => {
                    let master = masters_left.next().unwrap();
                    self.gates_may_hold.store(masters_left.len() == 0, SeqCst);
                    world.make_ready(master);
                }
                Step::Strike => self.strike(),
                Step::Heal => self.heal(),
            }
        }
    }

    fn strike(&self) {
        self.temptation.strike();
        for fault in &self.plan.faults {
            match fault {
                Fault::ApiRestart => self.world.cluster.api_server.kill(),
                Fault::EtcdRestart => self.world.cluster.kill_etcd(),
                Fault::FullDisk => self.disk.unwrap().fill(),
                Fault::ReadOnlyDisk => {
                    // As after a crash of the host, when the file system comes back read-only.
                    let mut agents = self.agents();
                    agents.kill();
                    self.disk.unwrap().remount("ro");
                }
                Fault::ClockJump => self
                    .clock
                    .unwrap()
                    .jump(self.plan.rng("clock").choice(clock::JUMPS).unwrap()),
                _ => {}
            }
        }
    }

    fn heal(&self) {
        self.is_teardown_forbidden.store(false, SeqCst);
        self.temptation.heal();
        let cluster = self.world.cluster;
        for fault in &self.plan.faults {
            match fault {
                Fault::ApiRestart => cluster.api_server.start(),
                Fault::EtcdRestart => {
                    cluster.start_etcd();
                    until("the API server is ready again", || {
                        cluster.request("GET", "/readyz", None).is_success()
                    });
                }
                Fault::FullDisk => self.disk.unwrap().free(),
                Fault::ReadOnlyDisk => self.disk.unwrap().remount("rw"),
                _ => {}
            }
        }
    }
}
