//! What becomes of a Helm hook after it is stored: it runs, and may then be deleted.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::lookup::Lookup;
use super::outcome::Outcome;
use super::record::Mark;
use super::remarks::{Absence, Fate};
use super::schedule::{Entry, ObjectState, Schedule, Wait};
use super::sending::Session;
use super::write::Attempt;
use super::{Engine, OnRejection};
use crate::cause::{Cause, Id};
use crate::manifest::ObjectId;
use crate::plan::Step;
use crate::text;

#[derive(Clone, PartialEq)]
pub enum Course {
    /// With its name on the server.
    Running(String),
    /// It has succeeded, or is of a kind that only has to exist.
    Ran,
    /// The engine no longer waits for it.
    PassedOver,
    Failed(Rc<Cause>),
    /// Its file has changed before it had finished, so it starts again.
    Edited,
}

#[derive(Default)]
pub struct Hooks {
    courses: HashMap<ObjectId, Course>,
    /// The releases with a hook that was passed over, and may still need the others.
    unfinished: HashSet<Arc<Path>>,
    /// For `apply`, which has no record: whether each release was installed before this run.
    was_installed: HashMap<Arc<Path>, bool>,
}

impl Hooks {
    pub fn course(&self, id: &ObjectId) -> Option<&Course> {
        self.courses.get(id)
    }

    pub fn set(&mut self, step: &Step, course: Course) {
        if let (Course::PassedOver, Some(release)) = (&course, &step.release) {
            self.unfinished.insert(release.path.clone());
        }
        self.courses.insert(step.id.clone(), course);
    }

    /// Whether what follows the entry may go.
    pub fn has_run(&self, entry: &Entry) -> bool {
        matches!(entry.state, ObjectState::Done { .. })
            || matches!(
                self.course(&entry.step.id),
                Some(Course::Ran | Course::PassedOver)
            )
    }

    /// Carries the courses over into a new plan.
    pub fn replan(&mut self, before: &Schedule, after: &Schedule) {
        self.courses.retain(|id, course| {
            let (Some(old), Some(new)) = (before.find(id), after.find(id)) else {
                return false;
            };
            if old.step.object.body != new.step.object.body && *course != Course::Ran {
                *course = Course::Edited;
            }
            new.step.hook.is_some()
        });
    }
}

impl Engine {
    /// How `apply` tells whether a hook that clears itself away has run: by its release.
    pub(super) fn lookup_for_hook(&self, entry: &Entry) -> Option<Lookup> {
        let step = &entry.step;
        let release = step.release.as_ref()?;
        let is_in_doubt = step.hook.is_some() && step.clears_itself() && self.record.is_none();
        match self.hooks.was_installed.get(&release.path) {
            _ if !is_in_doubt || entry.is_absent => None,
            Some(false) => None,
            Some(true) | None => release.witness.clone().map(Lookup::UnlessInstalled),
        }
    }

    /// Takes in an attempt, and says whether it leaves a hook with a course to follow.
    pub(super) fn note_for_hooks(&mut self, position: usize, attempt: &Attempt) -> bool {
        let (step, notes) = (&self.schedule.entries()[position].step, &attempt.notes);
        let Some(release) = &step.release else {
            return false;
        };
        if let Some(course) = self.hooks.course(&step.id) {
            // The attempt was to delete it.
            return matches!(course, Course::Failed(_));
        }
        let is_there = attempt.outcome == Outcome::Done && matches!(notes.fate, Fate::Stored);
        let was_installed = match step.hook {
            Some(hook) if notes.absence == Some(Absence::Cleared) => hook.is_post.then_some(true),
            Some(_) if is_there && step.clears_itself() => Some(false),
            _ => (is_there && !notes.existed).then_some(false),
        };
        if let Some(was_installed) = was_installed {
            let known = self.hooks.was_installed.entry(release.path.clone());
            known.or_insert(was_installed);
        }
        let mark = self.mark(&step.id);
        // One that has cleared itself away since the last process still owes its result.
        let has_gone = attempt.outcome == Outcome::Done
            && step.is_run()
            && step.clears_itself()
            && matches!(mark, Some(Mark::Created | Mark::InDoubt(_)));
        if !(is_there || has_gone) || step.hook.is_none() || mark == Some(Mark::Stored) {
            return false;
        }
        let name = attempt.stored_as.as_ref().unwrap_or(&step.id.name);
        let course = match step.is_run() {
            true => Course::Running(name.clone()),
            false => Course::Ran,
        };
        self.hooks.set(step, course);
        true
    }

    /// Takes the next step on a hook's course, if it has one. The record says `Created` until
    /// nothing is owed, so a restart takes the course up again.
    pub(super) fn follow_course(
        &mut self,
        session: &mut Session,
        position: usize,
        was_just_tried: bool,
    ) -> bool {
        let entry = &self.schedule.entries()[position];
        let (Some(hook), Some(course)) = (entry.step.hook, self.hooks.course(&entry.step.id))
        else {
            return false;
        };
        let (id, course) = (entry.step.id.clone(), course.clone());
        let release = entry.step.release.as_ref();
        let is_kept = release.is_some_and(|release| self.hooks.unfinished.contains(&release.path));
        let done = ObjectState::Done { at: Instant::now() };
        let (state, mark) = match (course, self.readiness(session).obstacle(entry)) {
            (Course::Edited, _) => (None, None),
            (_, Some(wait)) => (Some(ObjectState::Waiting(wait)), Some(Mark::Created)),
            (Course::Failed(cause), _) if was_just_tried || !hook.goes_on_failure => {
                (Some(ObjectState::Rejected(cause)), None)
            }
            (Course::Ran, _) if !hook.goes_on_success => (Some(done), Some(Mark::Stored)),
            (Course::Running(_) | Course::PassedOver, _) => (Some(done), Some(Mark::Created)),
            (Course::Ran, _) if is_kept => (Some(done), Some(Mark::Created)),
            (Course::Ran | Course::Failed(_), _) => {
                self.schedule.release(&Wait::After(id));
                self.launch(session, position, Some(Lookup::ToDelete));
                return true;
            }
        };
        if let Some(record) = &mut self.record {
            record.set(&id, mark);
        }
        if mark.is_none() {
            self.hooks.courses.remove(&id);
            session.live.forget(&id);
            self.vigil.forget_hook(&id);
        }
        let Some(state) = state else {
            return false;
        };
        self.settle(position, state);
        session.has_news = true;
        if self.hooks.course(&id) == Some(&Course::Ran) {
            self.schedule.release(&Wait::After(id));
        }
        true
    }
}

/// A command for the hook's namespace. The `argument` is quoted as one word.
pub fn kubectl(step: &Step, words: &str, argument: &str) -> String {
    let [namespace, argument] = [step.id.namespace_or_default(), argument].map(text::shell_word);
    format!("kubectl -n {namespace} {words} {argument}")
}

/// `name` is the hook's on the server, and `why` the cluster's reason.
pub fn failure(step: &Step, name: &str, why: &str, on_rejection: OnRejection) -> Cause {
    let hook = step.hook.unwrap_or_default();
    let object = format!("{}/{name}", step.id.kind.kind.to_lowercase());
    let summary = format!(
        "it is a Helm hook, and has failed: {}",
        text::shorten(why, 300)
    );
    let mut cause = Cause::error(Id::HookFailed, summary).in_case(name);
    if !hook.goes_on_failure {
        cause = cause.with_command("to see why", kubectl(step, "logs", &object));
    }
    if !hook.goes_on_failure && !hook.replaces {
        cause = cause.with_command(
            "to make room for another try",
            kubectl(step, "delete", &object),
        );
    }
    match on_rejection {
        OnRejection::GiveUp => cause.with_fix("cure that, and apply again"),
        OnRejection::WaitForAnEdit => cause.with_command(
            "correct its file; or, to try again",
            "pilotlight recover retry",
        ),
    }
}
