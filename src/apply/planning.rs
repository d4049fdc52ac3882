//! Keeps the engine's schedule in step with the files, and with what a person has skipped.

use std::path::PathBuf;
use std::rc::Rc;

use super::generated::StoredNames;
use super::outcome::rejection;
use super::schedule::{Entry, ObjectState, Schedule, Start};
use super::{Engine, notices};
use crate::manifest::ManifestFile;
use crate::plan::{Plan, Step};
use crate::report::Kind;
use crate::text;

impl Engine {
    /// Safe to cancel.
    pub(super) async fn await_manifests(&mut self) {
        if let Some(reading) = &mut self.reading {
            self.manifests = reading.await;
            self.reading = None;
            self.changes.watch(&self.manifests);
        }
        // A file may have been edited while the API came up, and what is sent cannot be taken back.
        if self.changes.take_pending() {
            self.reload();
        }
    }

    /// Whether any file has changed.
    pub(super) fn reload(&mut self) -> bool {
        let changed = self.manifests.refresh();
        self.changes.watch(&self.manifests);
        if !changed.is_empty() {
            let names = text::some_of(changed.iter().map(|path| path.display()), 3);
            self.reporter
                .say(Kind::Reloaded, format!("Changed on disk: {names}"));
            self.replan = true;
        }
        !changed.is_empty()
    }

    pub(super) fn plan(&mut self) {
        self.replan = false;
        self.controls.is_news.set(false);
        let retry = self.controls.retry.take();
        let plan = Plan::of(self.manifests.files());
        if let Some(cause) = crate::checks::other_hooks(&plan) {
            self.reporter
                .once(notices::without_advice(Kind::Ignored, cause));
        }
        let before = std::mem::take(&mut self.schedule);
        self.stored_names = Rc::new(StoredNames::for_steps(&plan.steps));
        self.schedule = Schedule::new(plan.steps, |step| {
            self.start_of(step, before.find(&step.id), retry)
        });
        self.hooks.replan(&before, &self.schedule);
        let broken = self.manifests.files().filter(|file| self.is_broken(file));
        self.broken_files = broken.count();

        if !self.manifests.ignored.is_empty() && before.entries().is_empty() {
            let paths = self.manifests.ignored.iter().map(PathBuf::as_path);
            self.reporter.once(notices::of_ignored(paths));
        }
        // A file that was renamed defines everything twice, which is nobody's mistake.
        let duplicates = plan.duplicates.iter();
        self.duplicates = duplicates
            .filter(|duplicate| !self.manifests.has_vanished(&duplicate.ignored.file))
            .map(notices::of_duplicate)
            .collect();
    }

    /// An object that is sent again keeps its last outcome meanwhile, so that a cause which still
    /// holds is not said to have ended.
    fn start_of(&self, step: &Step, before: Option<&Entry>, retry: bool) -> Start {
        let before = before.filter(|entry| entry.step.flaw.is_none());
        let is_unchanged = before
            .is_some_and(|entry| !entry.is_untried && entry.step.object.body == step.object.body);
        let state = before.map_or(ObjectState::New, |entry| entry.state.clone());
        match (&state, &step.flaw) {
            (ObjectState::Done { .. }, _) if is_unchanged => Start::Stay(state),
            _ if self.controls.skips(step) => Start::Stay(ObjectState::Skipped),
            (_, Some(flaw)) => {
                let cause = rejection(flaw.cause.clone(), &flaw.fix, "");
                Start::Stay(ObjectState::Rejected(Rc::new(cause)))
            }
            (ObjectState::Rejected(_), _) if is_unchanged && !retry => Start::Stay(state),
            (ObjectState::Done { .. } | ObjectState::Skipped, _) => Start::Send(ObjectState::New),
            _ => Start::Send(state),
        }
    }

    pub(super) fn awaits_a_writer(&self) -> bool {
        let mut unfinished = self.manifests.unfinished();
        unfinished.any(|file| !self.controls.skips_file(&file.path))
    }

    fn is_broken(&self, file: &ManifestFile) -> bool {
        file.problem.is_some()
            && !self.manifests.is_unfinished(file)
            && !self.controls.skips_file(&file.path)
    }
}
