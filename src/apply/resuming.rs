//! Keeps the record of stored objects in step with the engine's writes.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use super::lookup::grants_access;
use super::record::{Mark, Record};
use super::remarks::Fate;
use super::write::Attempt;
use super::{Engine, Outcome};
use crate::api::{Api, ApiError};
use crate::backoff::Backoff;
use crate::cause::{Cause, Id, Source, Subject};
use crate::host::files::FileError;
use crate::json::Lenient;
use crate::manifest::ObjectId;
use crate::report::{Kind, Notice};
use crate::state::{Progress, State};

/// The API server makes this namespace anew, with another UID, when it finds etcd empty.
pub const WITNESS: &str = "kube-system";
/// How many objects one sync announces.
const LOOKAHEAD: usize = 256;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What a run brings along from its earlier processes.
pub struct Past {
    folder: PathBuf,
    /// The UID of the cluster that it last wrote to.
    pub cluster: Option<String>,
    /// Set for a run that had tried every object before records were kept: those that it had
    /// not got stored.
    left_over: Option<HashSet<String>>,
}

impl Past {
    pub fn of(folder: PathBuf, state: &State, progress: &Progress) -> Self {
        let counts = progress.objects;
        let has_tried_all = counts.missing() == counts.waiting + counts.retrying + counts.rejected;
        let left_over = (state.cluster.is_none() && counts.done > 0 && has_tried_all).then(|| {
            let objects = progress.blocked().flat_map(|blocked| &blocked.objects);
            objects.map(|located| located.name()).collect()
        });
        Self {
            folder,
            cluster: state.cluster.clone(),
            left_over,
        }
    }

    /// Whether an object may have been stored in a cluster that has no record.
    fn may_have_stored(&self, id: &ObjectId, cluster: &str) -> bool {
        self.cluster.as_deref() == Some(cluster)
            || (self.left_over.as_ref()).is_some_and(|names| !names.contains(&id.to_string()))
    }
}

/// The cluster's UID, and its present resourceVersion.
async fn identify(api: &Api) -> Result<Option<(String, u64)>, ApiError> {
    let path = format!("/api/v1/namespaces?fieldSelector=metadata.name%3D{WITNESS}");
    let list = api.get(&path).await?;
    let version = list["metadata"]["resourceVersion"].text().parse();
    let uid = list["items"][0]["metadata"]["uid"].as_str();
    Ok(uid.map(|uid| (uid.into(), version.unwrap_or(0))))
}

pub fn cluster_unconfirmed(api: &Api, why: impl ToString) -> Cause {
    let summary = format!(
        "cannot tell whether the cluster still has its data, as the namespace {WITNESS} cannot be read"
    );
    Cause::warning(Id::ClusterUnconfirmed, summary)
        .about(Subject::Api(api.address()))
        .because(why.to_string())
}

impl Engine {
    /// Waits until it is known which cluster this is, if its record is still to be opened. `apply`
    /// keeps none, since there a person asks for each object.
    pub(super) async fn identify_cluster(&self, api: &Api) -> Option<(String, u64)> {
        if self.record.is_some() || self.controls.past.borrow().is_none() {
            return None;
        }
        let mut backoff = Backoff::default();
        let found = loop {
            let cause = match identify(api).await {
                Ok(Some(found)) => break found,
                Ok(None) => cluster_unconfirmed(api, "it does not exist yet"),
                Err(error) => cluster_unconfirmed(api, error),
            };
            let notice = Notice::of(Kind::Finding, cause).after(5 * LONGEST_PAUSE);
            self.reporter.observe(Source::Engine, vec![notice]);
            tokio::time::sleep(backoff.next_delay().min(LONGEST_PAUSE)).await;
        };
        self.reporter.observe(Source::Engine, Vec::new());
        Some(found)
    }

    pub(super) fn open_record(&mut self, found: Option<(String, u64)>) -> Result<(), FileError> {
        let Some((cluster, version)) = found else {
            return Ok(());
        };
        self.plan();
        if let Some(past) = &mut *self.controls.past.borrow_mut() {
            let mut record = Record::open(&past.folder, &cluster, |is_damaged| {
                let ids = self.schedule.open().map(|entry| &entry.step.id);
                ids.filter(|id| is_damaged || past.may_have_stored(id, &cluster))
                    .collect()
            })?;
            record.version = version;
            self.record = Some(record);
            (past.cluster, past.left_over) = (Some(cluster), None);
        }
        self.controls.identified.notify_one();
        Ok(())
    }

    pub(super) fn mark(&self, id: &ObjectId) -> Option<Mark> {
        self.record.as_ref()?.mark(id)
    }

    /// Records that the object is about to be sent.
    pub(super) fn record_sending(&mut self, position: usize) -> Result<(), FileError> {
        let Some(record) = &mut self.record else {
            return Ok(());
        };
        let step = &self.schedule.entries()[position].step;
        if record.mark(&step.id).is_none() {
            // Doubt about what grants access needs a person, so that is announced only in its turn.
            let upcoming = self.schedule.upcoming(position, LOOKAHEAD).enumerate();
            let others = upcoming.filter(|(place, other)| {
                !grants_access(&other.id) || (other.wave == step.wave && *place < self.concurrency)
            });
            record.announce(others.map(|(_, other)| &other.id).chain([&step.id]))?;
        }
        match record.mark(&step.id) {
            Some(Mark::Announced(version)) => record.set(&step.id, Some(Mark::Sent(version))),
            // The last write was cancelled on its way.
            Some(Mark::Sent(version)) => record.set(&step.id, Some(Mark::Unanswered(version))),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn record_attempt(&mut self, position: usize, attempt: &Attempt, owes_more: bool) {
        let Some(record) = &mut self.record else {
            return;
        };
        let id = &self.schedule.entries()[position].step.id;
        if let Some(version) = attempt.notes.version {
            record.version = version;
        }
        let mark = match (&attempt.outcome, attempt.notes.fate, record.mark(id)) {
            (Outcome::Done, ..) if !owes_more => Some(Mark::Stored),
            (_, Fate::Stored, _) => Some(Mark::Created),
            (_, Fate::Unknown, Some(Mark::Sent(version))) => Some(Mark::Unanswered(version)),
            (_, _, Some(Mark::Sent(_))) | (Outcome::Absent, _, Some(Mark::InDoubt(_))) => None,
            (.., unchanged) => unchanged,
        };
        record.set(id, mark);
    }

    pub(super) fn flush_record(&mut self) -> Result<(), FileError> {
        self.record.as_mut().map_or(Ok(()), Record::flush)
    }

    pub(super) fn sync_record(&mut self, is_idle: bool) -> Result<(), FileError> {
        let Some(record) = &mut self.record else {
            return Ok(());
        };
        if is_idle {
            record.withdraw();
        }
        record.sync()
    }
}
