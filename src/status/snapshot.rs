//! Where a run stands, from the state folder alone, so that it answers while the API does not.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::state::{Phase, Progress, State, StateDir};

pub struct Snapshot {
    pub state: State,
    pub progress: Progress,
    pub agent_is_alive: bool,
    pub taken_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    Running,
    /// The agent is gone, and the run is not over.
    Stopped,
    Finished,
    /// Torn down by a person while objects were missing.
    Abandoned,
}

impl Snapshot {
    pub fn take(dir: &StateDir) -> Result<Self, Failure> {
        let state = dir.require()?;
        Ok(Self {
            agent_is_alive: dir.agent_is_alive(state.agent.pid),
            progress: dir.progress(),
            state,
            taken_at: Timestamp::now(),
        })
    }

    pub fn standing(&self) -> RunStatus {
        match self.state.phase {
            Phase::Finished if self.state.abandoned.unwrap_or(0) > 0 => RunStatus::Abandoned,
            Phase::Finished => RunStatus::Finished,
            _ if self.agent_is_alive => RunStatus::Running,
            _ => RunStatus::Stopped,
        }
    }

    pub fn is_over(&self) -> bool {
        self.state.phase == Phase::Finished
    }

    /// Whether more than the time has changed.
    pub fn is_news_after(&self, earlier: &Self) -> bool {
        let progress = Progress {
            updated_at: earlier.progress.updated_at,
            ..self.progress.clone()
        };
        progress != earlier.progress
            || self.standing() != earlier.standing()
            || self.state.phase != earlier.state.phase
            || self.state.skipped != earlier.state.skipped
    }

    /// Each phase with its start and its length. That of the current phase runs until now.
    pub fn phases(&self) -> Vec<(Phase, Timestamp, Duration)> {
        let history = &self.state.history;
        let ends = history.iter().skip(1).map(|next| next.at);
        history
            .iter()
            .zip(ends.chain([self.taken_at]))
            .filter(|(start, _)| start.phase != Phase::Finished)
            .map(|(start, end)| (start.phase, start.at, between(start.at, end)))
            .collect()
    }

    /// The command that takes a person further, if the run needs one.
    pub fn next_command(&self) -> Option<&'static str> {
        match self.standing() {
            RunStatus::Stopped => Some("pilotlight recover"),
            RunStatus::Running if self.progress.diagnosis().is_some() => Some("pilotlight doctor"),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Value {
        let phases = self.phases().into_iter().map(|(phase, at, length)| {
            json!({"phase": phase, "started_at": at, "seconds": length.as_secs_f64()})
        });
        let (state, progress) = (&self.state, &self.progress);
        json!({
            "standing": self.standing(),
            "phase": state.phase,
            "phases": phases.collect::<Vec<_>>(),
            "agent": {
                "alive": self.agent_is_alive,
                "pid": state.agent.pid,
                "unit": state.agent.unit,
                "command": state.agent.command,
            },
            "updated_at": progress.updated_at,
            "objects": progress.objects,
            "gates": progress.gates,
            "blocked": progress.blocked,
            "repairs": progress.repairs,
            "skipped": state.skipped,
            "abandoned": state.abandoned,
            "obstacle": crate::diagnosis::as_cause::to_value(&progress.obstacle),
            "failure": progress.failure,
            "next": self.next_command(),
        })
    }
}

/// Zero if the clock was set back in between, as it often is on a first boot.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
