//! What a run has done and what holds it up. It is for display: no decision of `start` reads it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::repair::Repair;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub updated_at: Timestamp,
    pub objects: Counts,
    pub blocked: Vec<Blocked>,
    pub gates: Vec<Gate>,
    pub repairs: Vec<RepairRecord>,
    /// What the phase itself waits for, such as the API.
    pub obstacle: Option<Diagnosis>,
    /// Why the agent last exited without finishing.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// A file that cannot be read counts as one rejected object.
    pub total: usize,
    pub done: usize,
    pub waiting: usize,
    pub retrying: usize,
    pub rejected: usize,
    pub skipped: usize,
}

impl Counts {
    pub fn missing(&self) -> usize {
        self.total.saturating_sub(self.done + self.skipped)
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} of {} done",
            self.done,
            text::count(self.total, "object")
        )?;
        let others = [
            (self.waiting, "waiting"),
            (self.retrying, "retrying"),
            (self.rejected, "rejected"),
            (self.skipped, "skipped"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, name)| write!(f, ", {count} {name}"))
    }
}

/// In order of how surely it needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BlockedAs {
    Rejected,
    Retrying,
    Waiting,
}

impl BlockedAs {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Retrying => "retrying",
            Self::Waiting => "waiting",
        }
    }
}

/// The objects that one cause holds up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    pub outcome: BlockedAs,
    pub cause: String,
    pub fix: String,
    pub objects: Vec<Located>,
}

impl Blocked {
    pub fn headline(&self) -> String {
        let who = match &self.objects[..] {
            [only] => only.to_string(),
            all => format!(
                "{} ({})",
                text::count(all.len(), "object"),
                text::some_of(all.iter().map(Located::name), 3)
            ),
        };
        format!("{who} {}: {}", self.outcome.name(), self.cause)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Located {
    /// `Kind/namespace/name`; absent where the file itself cannot be read.
    pub object: Option<String>,
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    pub line: Option<usize>,
}

/// A file's name need not be UTF-8, which JSON must be.
fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Located {
    pub fn name(&self) -> String {
        self.object.clone().unwrap_or_else(|| self.place())
    }

    pub fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}"));
        format!("{}{}", self.file.display(), line.unwrap_or_default())
    }
}

impl std::fmt::Display for Located {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{object} ({})", self.place()),
            None => f.write_str(&self.place()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub holds: bool,
    /// How far it is, and what it lacks.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairRecord {
    pub object: String,
    #[serde(flatten)]
    pub repair: Repair,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: String,
    pub fix: String,
}

impl Progress {
    /// The likeliest reason that the run is not over.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        let blocked = self.blocked.first().map(|blocked| {
            let others = self.blocked.len() - 1;
            let others = if others > 0 {
                format!(" (and {})", text::count(others, "more cause"))
            } else {
                String::new()
            };
            Diagnosis {
                cause: format!("{}{others}", blocked.headline()),
                fix: blocked.fix.clone(),
            }
        });
        let lacking: Vec<String> = self
            .closed_gates()
            .map(|gate| format!("{}: {}", gate.name, gate.detail))
            .collect();
        let gates = (!lacking.is_empty()).then(|| Diagnosis {
            cause: lacking.join("; "),
            fix: "run: pilotlight doctor".into(),
        });
        let objects_and_gates = match (blocked, gates) {
            (Some(blocked), Some(gates)) => Some(Diagnosis {
                cause: format!("{}; {}", blocked.cause, gates.cause),
                ..blocked
            }),
            (blocked, gates) => blocked.or(gates),
        };
        self.obstacle.clone().or(objects_and_gates)
    }

    pub fn closed_gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(|gate| !gate.holds)
    }
}
