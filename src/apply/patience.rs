//! For how long the engine waits for a pod. No I/O, and no clock of its own.
//!
//! A first boot ends only when every object is stored, and a pod may need a Node that comes only
//! after that. So `start` must be able to stop waiting. It then goes on as `kubectl` would have.

use std::time::Duration;

use serde_json::Value;

use crate::json::Lenient;

/// Controllers and the scheduler act well within this.
const REACTION: Duration = Duration::from_secs(15);
/// As long as Helm waits for a hook.
const PATIENCE: Duration = Duration::from_mins(5);

/// How far a Job or a pod has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Headway {
    /// No controller or scheduler has looked at it.
    #[default]
    Untouched,
    Unplaced,
    /// It has a Node.
    Placed,
    Running,
    Succeeded,
    /// It is no longer there, and was not seen to end.
    Gone,
    /// With the cluster's reason.
    Failed(String),
}

impl Headway {
    /// Whether its pods have a Node is for them to say.
    pub fn of_job(job: &Value) -> Self {
        if job.condition_holds("Complete") {
            Self::Succeeded
        } else if job.condition_holds("Failed") {
            Self::Failed(job.condition_reason("Failed", "no reason is given"))
        } else if job["status"]["startTime"].is_string() || job["status"]["active"].is_number() {
            Self::Unplaced
        } else {
            Self::Untouched
        }
    }

    pub fn of_pod(pod: &Value) -> Self {
        let status = &pod["status"];
        match status["phase"].text() {
            "Succeeded" => Self::Succeeded,
            "Failed" => {
                let reason = status["reason"].as_str();
                Self::Failed(reason.unwrap_or("a container ended with an error").into())
            }
            "Running" => Self::Running,
            _ if pod["spec"]["nodeName"].is_string() => Self::Placed,
            _ if !status["conditions"].list().is_empty() => Self::Unplaced,
            _ => Self::Untouched,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Nodes {
    pub all: usize,
    pub ready: usize,
}

/// Who waits for the engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// `apply`, which has a time limit of its own.
    Person,
    FirstBoot,
    /// The masters are Ready, and the hand-off waits only for the manifests.
    HandOff,
}

/// Why waiting for a pod is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    NothingRuns,
    NoRoom,
    Slow,
}

impl Stall {
    /// `headway` and `nodes` are `None` while they cannot be seen. `waited` counts from when the
    /// wait began, or the cluster last gained a Node.
    pub fn find(
        caller: Caller,
        headway: Option<&Headway>,
        nodes: Option<Nodes>,
        waited: Duration,
    ) -> Option<Self> {
        match (headway, nodes) {
            _ if waited < REACTION => None,
            (Some(Headway::Untouched), Some(Nodes { all: 0, .. })) => Some(Self::NothingRuns),
            (Some(Headway::Untouched | Headway::Unplaced), Some(Nodes { all, ready }))
                if all == ready && caller == Caller::HandOff =>
            {
                Some(Self::NoRoom)
            }
            _ => (caller != Caller::Person && waited >= PATIENCE).then_some(Self::Slow),
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::NothingRuns => "this cluster has no Node and runs no pods",
            Self::NoRoom => "none of the present Nodes takes its pod",
            Self::Slow => "five minutes have passed",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_boot_never_waits_for_good_and_a_person_only_while_pods_can_run() {
        use {Caller::*, Headway::*, Stall::*};
        // What is seen, and from which second on the wait is given up.
        let cases = [
            (
                Person,
                Some(Untouched),
                Some((0, 0)),
                Some((15, NothingRuns)),
            ),
            (Person, Some(Untouched), None, None),
            (Person, Some(Unplaced), Some((0, 0)), None),
            (Person, Some(Running), Some((1, 1)), None),
            (FirstBoot, Some(Unplaced), Some((1, 1)), Some((300, Slow))),
            (HandOff, Some(Unplaced), Some((3, 3)), Some((15, NoRoom))),
            (HandOff, Some(Unplaced), Some((4, 3)), Some((300, Slow))),
            (HandOff, Some(Placed), Some((3, 3)), Some((300, Slow))),
            (HandOff, None, Some((3, 3)), Some((300, Slow))),
        ];
        for (caller, headway, nodes, expected) in cases {
            let nodes = nodes.map(|(all, ready)| Nodes { all, ready });
            let found = (0..4000).find_map(|seconds| {
                let waited = Duration::from_secs(seconds);
                Some((
                    seconds,
                    Stall::find(caller, headway.as_ref(), nodes, waited)?,
                ))
            });
            assert_eq!(found, expected, "{headway:?}");
        }
    }
}
