//! Says what the engine does: each fact once, and nothing about attempts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::readiness::Readiness;
use super::schedule::{Entry, ObjectState, cause_key};
use super::write::Notes;
use crate::diagnosis::{Blocked, BlockedAs, Diagnosis, Located};
use crate::manifest::ManifestFile;
use crate::report::{Event, Kind, Reporter};
use crate::state::progress::{Counts, RepairRecord};
use crate::text;

/// Most waits and retries are over sooner than this, and are not worth a line.
const GRACE: Duration = Duration::from_secs(1);

pub struct Narrator {
    reporter: Reporter,
    said: HashSet<String>,
    /// Causes within their grace, and since when.
    unsaid: HashMap<String, Instant>,
}

impl Narrator {
    pub fn new(reporter: &Reporter) -> Self {
        Self {
            reporter: reporter.clone(),
            said: HashSet::new(),
            unsaid: HashMap::new(),
        }
    }

    pub fn once(&mut self, event: Event) {
        if self.said.insert(event.message.clone()) {
            self.reporter.emit(event);
        }
    }

    pub fn has_unsaid(&self) -> bool {
        !self.unsaid.is_empty()
    }

    pub fn rejection(&mut self, located: &Located, diagnosis: &Diagnosis) {
        let Diagnosis { cause, fix } = diagnosis;
        let object = located
            .object
            .as_ref()
            .map(|object| format!("{object} is rejected: "));
        let message = format!(
            "{}: {}{cause}. Fix: {fix}",
            located.place(),
            object.unwrap_or_default()
        );
        self.once(
            Event::new(Kind::Rejected, message)
                .about(located)
                .with("CAUSE", cause)
                .with("FIX", fix),
        );
    }

    pub fn notes(&mut self, entry: &Entry, notes: Notes) {
        if notes.repairs.is_empty() && notes.warnings.is_empty() && notes.differences.is_empty() {
            return;
        }
        let (located, id) = (locate(entry), &entry.step.id);
        for repair in notes.repairs {
            let event =
                Event::new(Kind::Repaired, format!("Repaired {id}: {repair}")).about(&located);
            self.once(
                event
                    .with("PATH", &repair.path)
                    .with("RULE", &repair.rule)
                    .with("ACTION", &repair.action),
            );
            let record = RepairRecord {
                object: id.to_string(),
                repair,
            };
            self.reporter.update(|progress| {
                if !progress.repairs.contains(&record) {
                    progress.repairs.push(record);
                }
            });
        }
        for warning in notes.warnings {
            self.once(
                Event::new(
                    Kind::ServerWarning,
                    format!("{}: {id}: {warning}", located.place()),
                )
                .about(&located),
            );
        }
        if !notes.differences.is_empty() {
            let fields = text::some_of(&notes.differences, 4);
            let message = format!(
                "{}: {id} exists already and differs in {fields}; it is left as it is",
                located.place()
            );
            self.once(Event::new(Kind::Differs, message).about(&located));
        }
    }

    /// Brings the progress up to date, and names the causes that have outlasted the grace.
    pub fn publish(
        &mut self,
        readiness: &Readiness,
        broken: &[&ManifestFile],
        skipped_files: usize,
    ) -> Counts {
        let (mut counts, blocked) = survey(readiness, broken);
        counts.total += skipped_files;
        counts.skipped += skipped_files;

        let mut unsaid = HashMap::new();
        for group in &blocked {
            let key = match group.outcome {
                BlockedAs::Rejected => continue,
                BlockedAs::Retrying => cause_key(&group.cause.summary),
                BlockedAs::Waiting => group.cause.summary.clone(),
            };
            let since = self.unsaid.get(&key).copied().unwrap_or_else(Instant::now);
            if self.said.contains(&key) {
                continue;
            } else if since.elapsed() < GRACE {
                unsaid.insert(key, since);
            } else {
                self.reporter.emit(hindrance_event(group));
                self.said.insert(key);
            }
        }
        self.unsaid = unsaid;
        self.reporter
            .update(|progress| (progress.objects, progress.blocked) = (counts, blocked));
        counts
    }
}

fn hindrance_event(group: &Blocked) -> Event {
    let kind = if group.outcome == BlockedAs::Waiting {
        Kind::Waiting
    } else {
        Kind::Retrying
    };
    let message = format!("{}. Fix: {}", group.headline(), group.cause.fix);
    let event = Event::new(kind, message)
        .with("CAUSE", &group.cause.summary)
        .with("FIX", &group.cause.fix);
    group.objects.iter().take(20).fold(event, Event::about)
}

pub fn locate(entry: &Entry) -> Located {
    let object = &entry.step.object;
    Located {
        object: Some(entry.step.id.to_string()),
        file: object.file.to_path_buf(),
        line: Some(object.line),
    }
}

/// Where a file is broken, and how.
pub fn file_problem(file: &ManifestFile) -> Option<(Located, Diagnosis)> {
    let problem = file.problem.as_ref()?;
    let mut diagnosis = Diagnosis {
        cause: problem.cause.clone(),
        fix: problem.fix.clone(),
    };
    if file.vanished {
        let path = text::shell_word(file.path.display());
        diagnosis.fix = format!(
            "the file has since emptied or gone; to drop it, run: pilotlight recover skip {path}"
        );
    }
    Some((
        Located {
            object: None,
            file: file.path.to_path_buf(),
            line: problem.line,
        },
        diagnosis,
    ))
}

fn survey(readiness: &Readiness, broken: &[&ManifestFile]) -> (Counts, Vec<Blocked>) {
    let entries = readiness.schedule.entries();
    let mut counts = Counts {
        total: entries.len() + broken.len(),
        ..Counts::default()
    };
    let mut groups: BTreeMap<(BlockedAs, String, String), Vec<Located>> = BTreeMap::new();
    let mut add = |hindrance, diagnosis: &Diagnosis, located| {
        groups
            .entry((hindrance, diagnosis.cause.clone(), diagnosis.fix.clone()))
            .or_default()
            .push(located);
    };

    for (located, diagnosis) in broken.iter().filter_map(|file| file_problem(file)) {
        add(BlockedAs::Rejected, &diagnosis, located);
    }
    let mut descriptions = BTreeMap::new();
    for entry in entries {
        match &entry.state {
            ObjectState::New => {}
            ObjectState::Done { .. } => counts.done += 1,
            ObjectState::Skipped => counts.skipped += 1,
            ObjectState::Rejected(diagnosis) => add(BlockedAs::Rejected, diagnosis, locate(entry)),
            ObjectState::Delayed(delay) => add(delay.hindrance, &delay.diagnosis, locate(entry)),
            ObjectState::Waiting(wait) if readiness.is_brief(wait) => {}
            ObjectState::Waiting(wait) => {
                add(
                    BlockedAs::Waiting,
                    descriptions
                        .entry(wait)
                        .or_insert_with(|| readiness.describe(wait)),
                    locate(entry),
                );
            }
        }
    }

    let mut blocked = Vec::new();
    for ((outcome, cause, fix), objects) in groups {
        *match outcome {
            BlockedAs::Rejected => &mut counts.rejected,
            BlockedAs::Retrying => &mut counts.retrying,
            BlockedAs::Waiting => &mut counts.waiting,
        } += objects.len();
        blocked.push(Blocked {
            outcome,
            cause: outcome.cause(cause).with_fix(fix),
            objects,
        });
    }
    (counts, blocked)
}
