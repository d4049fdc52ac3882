//! What a seed stands for.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Undisturbed,
    KillAtEveryStep,
    KillAtOneStep,
    KillAtRandom,
    BrokenConnections,
    BadReplies,
    ExpiredWatches,
    ApiRestart,
    EtcdRestart,
    FullDisk,
    ReadOnlyDisk,
    JournaldGone,
    TwoAgents,
    OwnNode,
    MasterFails,
    FewerMasters,
    DataLoss,
    DeletedObject,
    SwappedFolder,
    SlowWriter,
    ForeignKey,
    DamagedState,
    ClockJump,
}

use Fault::*;

impl Fault {
    /// Nothing may be torn down between its strike and its healing.
    pub fn forbids_teardown(self) -> bool {
        matches!(
            self,
            MasterFails | FewerMasters | SwappedFolder | SlowWriter
        )
    }
}

/// Seeds take these in turn.
pub const FAULTS: [Fault; 22] = [
    KillAtEveryStep,
    KillAtOneStep,
    KillAtRandom,
    BrokenConnections,
    BadReplies,
    ExpiredWatches,
    ApiRestart,
    EtcdRestart,
    FullDisk,
    ReadOnlyDisk,
    JournaldGone,
    TwoAgents,
    OwnNode,
    MasterFails,
    FewerMasters,
    DataLoss,
    DeletedObject,
    SwappedFolder,
    SlowWriter,
    ForeignKey,
    DamagedState,
    ClockJump,
];

/// What the world does to the agent, one step after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Wait until the agent has applied something.
    LetItWork,
    CreateNamespace,
    /// One more of the two masters turns Ready.
    MasterReady,
    /// Begin the faults that have a beginning: restarts, the disk, the clock.
    Strike,
    Heal,
}

pub struct Plan {
    pub seed: u64,
    pub faults: Vec<Fault>,
    /// Each step, with the pause before it.
    pub steps: Vec<(Duration, Step)>,
    pub tear_down_early: bool,
    /// A CRD that the agent has to create. It costs two seconds, so most seeds share an old one.
    pub new_crd: bool,
}

impl Plan {
    pub fn undisturbed() -> Plan {
        Plan {
            faults: vec![Undisturbed],
            new_crd: false,
            tear_down_early: false,
            ..Plan::for_seed(0)
        }
    }

    pub fn for_seed(seed: u64) -> Plan {
        let mut rng = Rng::with_seed(seed);
        let main = FAULTS[(seed % FAULTS.len() as u64) as usize];
        let mut faults = vec![main];
        let extra = rng
            .choice([KillAtRandom, BrokenConnections, BadReplies, ExpiredWatches])
            .unwrap();
        // Under journald the child is a wrapper, whose death the agent outlives for a moment.
        let can_combine = extra != main && (main, extra) != (JournaldGone, KillAtRandom);
        if can_combine && rng.u8(..3) == 0 {
            faults.push(extra);
        }

        let mut steps = vec![Step::CreateNamespace, Step::MasterReady, Step::MasterReady];
        rng.shuffle(&mut steps);
        let last_master = steps
            .iter()
            .rposition(|step| *step == Step::MasterReady)
            .unwrap();
        // The strike comes while there is work left. The disk may stay bad over later steps.
        let strike = rng.usize(..=last_master);
        steps.insert(strike, Step::Strike);
        let is_lasting = matches!(main, FullDisk | ReadOnlyDisk);
        let heal = if is_lasting {
            rng.usize(strike + 1..=steps.len())
        } else {
            strike + 1
        };
        steps.insert(heal, Step::Heal);
        // Either the agent is at work when the strike comes, or the strike races its start.
        if strike > 0 {
            steps.insert(0, Step::LetItWork);
        } else if !is_lasting {
            steps.insert(heal + 1, Step::LetItWork);
        }

        // These need their moment, and would be harmless at any other.
        use Step::*;
        match main {
            MasterFails => {
                steps = vec![
                    LetItWork,
                    MasterReady,
                    MasterReady,
                    Strike,
                    CreateNamespace,
                    Heal,
                ]
            }
            FewerMasters | SwappedFolder | SlowWriter => {
                steps = vec![
                    LetItWork,
                    CreateNamespace,
                    Strike,
                    MasterReady,
                    MasterReady,
                    Heal,
                ];
            }
            DataLoss | DeletedObject => {
                steps = vec![
                    LetItWork,
                    Strike,
                    Heal,
                    CreateNamespace,
                    MasterReady,
                    MasterReady,
                ];
            }
            _ => {}
        }

        let mut pause =
            |step| Duration::from_millis(rng.u64(..150) + if step == Step::Heal { 200 } else { 0 });
        let steps = steps.into_iter().map(|step| (pause(step), step)).collect();
        Plan {
            seed,
            faults,
            steps,
            tear_down_early: rng.u8(..4) == 0 && !main.forbids_teardown(),
            new_crd: rng.u8(..8) == 0,
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Randomness for one part of the trial, which does not depend on what other parts draw.
    pub fn rng(&self, part: &str) -> Rng {
        let mix = |seed: u64, byte: u8| seed.wrapping_mul(31).wrapping_add(byte.into());
        Rng::with_seed(part.bytes().fold(self.seed, mix))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.faults)?;
        if self.tear_down_early {
            f.write_str(", early teardown")?;
        }
        if self.new_crd {
            f.write_str(", new CRD")?;
        }
        Ok(())
    }
}
