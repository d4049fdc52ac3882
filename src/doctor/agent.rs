//! The agent: its state file, whether it lives, and what it says that it waits for.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use crate::config::{self, DEFAULT_POD_MANIFEST_PATH, DEFAULT_SECRETS_DIR, Settings};
use crate::diagnosis::{Cause, Severity, Subject};
use crate::host::{probes, proxy};
use crate::state::{Phase, Progress, State, StateDir, StateError};
use crate::text::{self, shell_word};

/// Where OpenShift and `pilotlight ignition` put the assets.
const USUAL_ASSETS: [&str; 2] = [config::OPENSHIFT_ASSET_DIR, config::DEFAULT_ASSET_DIR];
/// Operators have normally made their kinds by then.
const LONG_WAIT: SignedDuration = SignedDuration::from_mins(15);

pub struct RunFacts {
    /// The default state where none could be read.
    pub state: State,
    pub progress: Progress,
    pub is_alive: bool,
    /// Why there is no state.
    pub no_state: Option<Cause>,
}

impl RunFacts {
    pub fn read(dir: &StateDir, asset_dir: Option<&Path>) -> Self {
        let (mut state, no_state) = match dir.read() {
            Ok(Some(state)) => (state, None),
            Ok(None) => (assumed_state(), Some(never_started(dir))),
            Err(error) => (assumed_state(), Some(unreadable(&error))),
        };
        if let Some(folder) = asset_dir {
            state.settings.asset_dir = folder.into();
            state.settings.make_absolute();
        }
        Self {
            is_alive: dir.agent_is_alive(state.agent.pid),
            progress: dir.progress(),
            state,
            no_state,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.state.phase == Phase::Finished
    }

    /// Whether the temporary control plane should be up by now, and still be up.
    pub fn is_lit(&self) -> bool {
        self.state.phase > Phase::Lighting && !self.state.extinguished
    }

    pub fn has_waited_long(&self) -> bool {
        let mut history = self.state.history.iter();
        let applying = history.find(|start| start.phase == Phase::Applying);
        applying.is_some_and(|start| Timestamp::now().duration_since(start.at) > LONG_WAIT)
    }

    /// How the run ended, unless it goes on or ended well.
    pub fn ending(&self) -> Option<Cause> {
        if let Some(missing @ 1..) = self.state.abandoned {
            let missing = text::count(missing, "object");
            let summary = format!("the control plane was torn down with {missing} missing");
            let assets = self.state.settings.assets();
            return Some(Cause::warning("run-abandoned", summary).with_fix(format!(
                "run: pilotlight apply {} --kubeconfig {}",
                shell_word(assets.manifests().display()),
                shell_word(assets.cluster_kubeconfig().display())
            )));
        }
        if self.is_alive || self.is_finished() || self.no_state.is_some() {
            return None;
        }
        let agent = &self.state.agent;
        let restart = match &agent.unit {
            Some(unit) => format!("systemctl restart {}", shell_word(unit)),
            None => agent.command.clone(),
        };
        let summary = "the agent is not running, and has not finished";
        let finding = Cause::error("agent-dead", summary)
            .because(format!(
                "it stopped in the phase {}",
                self.state.phase.name()
            ))
            .with_evidence(self.progress.failure.clone())
            .with_fix(format!("it resumes where it stopped; run: {restart}"));
        Some(finding)
    }

    /// For when the API at `host` answers us. The agent has its own environment, and may fare worse.
    pub fn obstacle(&self, host: &str) -> Option<Cause> {
        let obstacle = self.progress.obstacle.as_ref().filter(|_| self.is_alive)?;
        let misses_api = matches!(obstacle.subject, Subject::Api(_)) && !proxy::is_loopback(host);
        let finding = match probes::https_proxy_of(self.state.agent.pid).filter(|_| misses_api) {
            Some(url) => Cause::error("proxy-in-the-way", "a proxy keeps the agent from the API")
                .because(format!("the agent runs with HTTPS_PROXY={url}"))
                .with_fix(format!(
                    "add {host} to NO_PROXY in the agent's unit, and restart it"
                )),
            None if obstacle.fix.0.is_empty() => Cause::warning(
                "agent-waiting",
                "the agent is held up, though the API answers",
            )
            .with_fix("if it lasts, run: pilotlight recover retry"),
            None => Cause::warning("agent-waiting", "the agent is held up")
                .with_fix(obstacle.fix.to_string()),
        };
        Some(finding.because(obstacle.statement()))
    }

    pub fn closed_gates(&self, masters_are_explained: bool) -> Vec<Cause> {
        self.progress
            .closed_gates()
            .filter(|gate| !(masters_are_explained && gate.name == "masters"))
            .map(|gate| {
                let summary = format!("the hand-off waits for the gate {}", gate.name);
                let severity = match gate.name.as_str() {
                    "delay" => Severity::Note,
                    _ => Severity::Warning,
                };
                Cause::new(severity, "gate-closed", summary)
                    .because(&gate.detail)
                    .with_fix("to follow it, run: pilotlight status --watch")
            })
            .collect()
    }
}

fn assumed_state() -> State {
    let mut usual = USUAL_ASSETS.iter().map(PathBuf::from);
    let settings = Settings {
        asset_dir: usual.find(|path| path.is_dir()).unwrap_or_default(),
        pod_manifest_path: DEFAULT_POD_MANIFEST_PATH.into(),
        secrets_dir: DEFAULT_SECRETS_DIR.into(),
        ..Settings::default()
    };
    State {
        settings,
        ..State::default()
    }
}

fn never_started(dir: &StateDir) -> Cause {
    Cause::warning("never-started", "pilotlight start has not run on this host")
        .because(format!("{} does not exist", dir.state_file().display()))
        .with_fix("to see why, run: journalctl -b -u pilotlight -u bootkube")
}

fn unreadable(error: &StateError) -> Cause {
    let finding = match error {
        StateError::Damaged { .. } => Cause::error("state-damaged", "the state file is damaged"),
        StateError::TooNew { .. } => Cause::error("state-too-new", "the state file is too new"),
        StateError::File(_) => Cause::unchecked("state-unchecked", "the state of the run"),
    };
    finding.because(error.to_string()).with_fix(error.fix())
}
