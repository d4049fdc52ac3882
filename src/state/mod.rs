//! The durable state and its format, and how on-host commands reach a running agent.
//! docs/architecture.md lists the files of the state folder.

pub mod control;
mod kubeadm;
mod lock;
pub mod progress;
mod store;

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Settings;
pub use kubeadm::KubeadmRecord;
pub use lock::{Lock, LockError};
pub use progress::Progress;
pub use store::{StateDir, StateError, Store};

/// Goes up only for a change that older states need a migration for.
pub const FORMAT_VERSION: u32 = 1;

/// Each phase is on disk before it is acted on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    #[default]
    Checking,
    Lighting,
    WaitingForApi,
    /// Manifests, gates and node approval, side by side.
    Applying,
    /// The gates have held through the delay.
    HandingOff,
    /// Only manifests are left.
    Finishing,
    TearingDown,
    Finished,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Checking => "checking",
            Self::Lighting => "lighting",
            Self::WaitingForApi => "waiting-for-api",
            Self::Applying => "applying",
            Self::HandingOff => "handing-off",
            Self::Finishing => "finishing",
            Self::TearingDown => "tearing-down",
            Self::Finished => "finished",
        }
    }

    pub fn activity(self) -> &'static str {
        match self {
            Self::Checking => "Checking the host and the assets",
            Self::Lighting => "Starting the temporary control plane",
            Self::WaitingForApi => "Waiting for the API",
            Self::Applying => "Applying manifests and watching the gates",
            Self::HandingOff => "Handing off",
            Self::Finishing => "Applying the last manifests",
            Self::TearingDown => "Removing the temporary control plane",
            Self::Finished => "Finished",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhaseStart {
    pub phase: Phase,
    pub at: Timestamp,
}

/// A file that `start` put on the host, recorded before it is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    pub path: PathBuf,
    /// For a static pod. The state is readable by all, so it holds no digest of a secret.
    pub pod: Option<PodFingerprint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodFingerprint {
    pub sha256: String,
    pub name: Option<String>,
}

/// The process that last ran `start`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub pid: u32,
    /// The systemd unit that it ran in.
    pub unit: Option<String>,
    /// A shell command that runs it again.
    pub command: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub version: u32,
    pub phase: Phase,
    /// When each phase was first entered.
    pub history: Vec<PhaseStart>,
    pub settings: Settings,
    pub agent: Agent,
    pub installed: Vec<Installed>,
    /// Teardown has begun, so the control plane is never lit again.
    pub extinguished: bool,
    /// Set by `recover teardown`: how many objects were still missing then.
    pub abandoned: Option<usize>,
    /// Absolute file paths, and objects as `Kind.group/namespace/name`.
    pub skipped: BTreeSet<String>,
}

impl State {
    /// Moves forward only.
    pub fn advance(&mut self, phase: Phase) {
        if phase > self.phase || self.history.is_empty() {
            self.phase = self.phase.max(phase);
            self.history.push(PhaseStart {
                phase: self.phase,
                at: Timestamp::now(),
            });
        }
    }
}
