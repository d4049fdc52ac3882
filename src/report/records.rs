//! The installer's service records, which `openshift-install analyze` reads from a log bundle.
//!
//! Each file is one JSON array of records whose values are all strings. The analysis prints the
//! message of the last failure, so a run that is stuck fails its stage and starts it again.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::host::files::{self, FileError};
use crate::json::{self, Lenient};

/// How long one cause must last for the run to count as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(15);
const MAX_BYTES: u64 = 16 << 20;

pub struct Records {
    own: PathBuf,
    /// The records of the service that runs us, which has a stage open meanwhile.
    parent: Option<PathBuf>,
    stage: Option<&'static str>,
    observed: Option<(String, Instant)>,
    recorded: Option<String>,
    error: Option<FileError>,
    has_failed: bool,
}

impl Records {
    pub fn start(folder: &Path, parent: Option<&str>) -> Self {
        let mut records = Self {
            own: folder.join("pilotlight.json"),
            parent: parent.map(|name| folder.join(format!("{name}.json"))),
            stage: None,
            observed: None,
            recorded: None,
            error: None,
            has_failed: false,
        };
        let created = files::create_folder(folder, 0o755);
        records.note(created);
        records.append(vec![record("service start", None)]);
        records
    }

    pub(super) fn start_stage(&mut self, stage: &'static str) {
        let previous = self
            .stage
            .replace(stage)
            .map(|previous| ended("stage end", Some(previous), None));
        self.append(
            previous
                .into_iter()
                .chain([record("stage start", Some(stage))])
                .collect(),
        );
    }

    /// Call regularly with what holds the run up.
    pub(super) fn observe(&mut self, diagnosis: Option<String>, needs_person: bool) {
        if self.observed.as_ref().map(|(text, _)| text) != diagnosis.as_ref() {
            self.observed = diagnosis.map(|text| (text, Instant::now()));
        }
        let Some((text, since)) = self.observed.clone() else {
            return;
        };
        let patience = if needs_person {
            Duration::from_secs(1)
        } else {
            STUCK_AFTER
        };
        if since.elapsed() < patience || self.recorded.as_ref() == Some(&text) {
            return;
        }
        let message = format!(
            "pilotlight is stuck in phase {}\n{text}",
            self.stage.unwrap_or("unknown")
        );
        self.recorded = Some(text);
        self.append(stumble(self.stage, &message));
        self.tell_parent(&message);
    }

    pub(super) fn end(&mut self, failure: Option<String>) {
        let failure = failure.as_deref();
        let stage = self
            .stage
            .take()
            .map(|stage| ended("stage end", Some(stage), failure));
        self.append(
            stage
                .into_iter()
                .chain([ended("service end", None, failure)])
                .collect(),
        );
        failure.inspect(|message| self.tell_parent(message));
    }

    /// The first error, once. Records are a courtesy and never stop a run.
    pub(super) fn take_error(&mut self) -> Option<FileError> {
        self.error.take()
    }

    fn tell_parent(&mut self, message: &str) {
        let Some(parent) = &self.parent else { return };
        let result = extend(parent, |earlier| {
            let open = earlier.last().filter(|last| last["phase"] == "stage start");
            stumble(open.map(|last| last["stage"].text()), message)
        });
        self.note(result);
    }

    fn append(&mut self, records: Vec<Value>) {
        let result = extend(&self.own, |_| records);
        self.note(result);
    }

    fn note(&mut self, result: Result<(), FileError>) {
        if result.is_err() && !std::mem::replace(&mut self.has_failed, true) {
            self.error = result.err();
        }
    }
}

fn extend(path: &Path, additions: impl FnOnce(&[Value]) -> Vec<Value>) -> Result<(), FileError> {
    let mut records: Vec<Value> = match files::read(path, MAX_BYTES) {
        Ok(bytes) => serde_json::from_slice(&bytes).or_else(|_| {
            files::write_atomically(&path.with_extension("json.damaged"), &bytes, 0o644)
                .map(|()| Vec::new())
        })?,
        Err(error) if error.is_not_found() => Vec::new(),
        Err(error) => return Err(error),
    };
    records.extend(additions(&records));
    files::write_atomically(
        path,
        format!("{:#}\n", Value::from(records)).as_bytes(),
        0o644,
    )
}

/// Fails the open stage and opens it again; with none open, fails one of our own.
fn stumble(open_stage: Option<&str>, message: &str) -> Vec<Value> {
    let stage = Some(open_stage.unwrap_or("pilotlight"));
    let (start, end) = (
        record("stage start", stage),
        ended("stage end", stage, Some(message)),
    );
    if open_stage.is_some() {
        vec![end, start]
    } else {
        vec![start, end]
    }
}

fn record(phase: &str, stage: Option<&str>) -> Value {
    let mut record = json!({"timestamp": format!("{:.0}", jiff::Timestamp::now()), "phase": phase});
    stage.inspect(|stage| json::set(&mut record, "stage", (*stage).into()));
    record
}

fn ended(phase: &str, stage: Option<&str>, failure: Option<&str>) -> Value {
    let mut record = record(phase, stage);
    json::set(
        &mut record,
        "result",
        if failure.is_some() {
            "failure"
        } else {
            "success"
        }
        .into(),
    );
    failure.inspect(|message| json::set(&mut record, "errorMessage", (*message).into()));
    record
}
