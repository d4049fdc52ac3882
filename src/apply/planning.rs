//! Keeps the engine's schedule in step with the files, and with what a person has skipped.

use super::schedule::{ObjectState, Schedule};
use super::{Engine, narrator};
use crate::diagnosis::Diagnosis;
use crate::manifest::ManifestFile;
use crate::plan::Plan;
use crate::report::{Event, Kind};
use crate::text;

impl Engine {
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

    /// An object that has not changed keeps its outcome.
    pub(super) fn plan(&mut self) {
        self.replan = false;
        let retry = self.controls.retry.take();
        let plan = Plan::of(self.manifests.files());
        let before = std::mem::take(&mut self.schedule);
        self.schedule = Schedule::new(plan.steps, |step| {
            let unchanged = before
                .find(&step.id)
                .filter(|entry| entry.step.object.body == step.object.body);
            match (
                unchanged.map(|entry| (&entry.state, &entry.step.flaw)),
                &step.flaw,
            ) {
                (Some((done @ ObjectState::Done { .. }, _)), _) => done.clone(),
                _ if self.controls.skips(step) => ObjectState::Skipped,
                (_, Some(flaw)) => ObjectState::Rejected(Diagnosis {
                    cause: flaw.cause.clone(),
                    fix: flaw.fix.clone(),
                }),
                (Some((rejected @ ObjectState::Rejected(_), None)), _) if !retry => {
                    rejected.clone()
                }
                _ => ObjectState::New,
            }
        });

        if !self.manifests.ignored.is_empty() && before.entries().is_empty() {
            let names = text::some_of(self.manifests.ignored.iter().map(|path| path.display()), 10);
            self.narrator.once(Event::new(
                Kind::Ignored,
                format!("Not manifests, so ignored: {names}"),
            ));
        }
        // A file that was renamed defines everything twice, which is nobody's mistake.
        for duplicate in plan
            .duplicates
            .iter()
            .filter(|duplicate| duplicate.ignored.file.exists())
        {
            self.narrator
                .once(Event::new(Kind::Duplicate, duplicate.to_string()));
        }
        let problems: Vec<_> = self
            .broken_files()
            .into_iter()
            .filter_map(narrator::file_problem)
            .collect();
        for (located, diagnosis) in problems {
            self.narrator.rejection(&located, &diagnosis);
        }
        for entry in self.schedule.entries() {
            if let ObjectState::Rejected(diagnosis) = &entry.state {
                self.narrator.rejection(&narrator::locate(entry), diagnosis);
            }
        }
    }

    pub(super) fn broken_files(&self) -> Vec<&ManifestFile> {
        self.manifests
            .files()
            .filter(|file| file.problem.is_some() && !self.controls.skips_file(&file.path))
            .collect()
    }
}
