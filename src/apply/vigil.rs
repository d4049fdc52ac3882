//! Ends the waits for what runs in the cluster: when it is there, or when patience has run out.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::hooks::{self, Course};
use super::patience::{Caller, Headway, Stall};
use super::schedule::{Awaited, Wait};
use super::sending::Session;
use super::{Engine, OnRejection, notices};
use crate::cause::{Cause, Id, Severity, Subject};
use crate::manifest::ObjectId;
use crate::plan::{Injector, Reach, Step};
use crate::report::{Kind, Notice};

/// Each API server learns of a webhook and its endpoints by a watch, and nothing says when.
const PROPAGATION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Vigil {
    began: HashMap<Wait, Instant>,
    /// Since when each injector is seen to work.
    in_force: HashMap<ObjectId, Instant>,
    /// The waits for webhooks that have ended. A hook's end is part of its course.
    over: HashSet<Wait>,
    /// The most that the Nodes and the Ready ones have added up to, and since when.
    growth: Option<(usize, Instant)>,
}

impl Vigil {
    pub fn forget_hook(&mut self, id: &ObjectId) {
        self.began.remove(&Wait::Live(Awaited::Hook, id.clone()));
    }

    /// The wait, unless it has ended.
    pub fn open(&self, awaited: Awaited, id: &ObjectId) -> Option<Wait> {
        Some(Wait::Live(awaited, id.clone())).filter(|wait| !self.over.contains(wait))
    }
}

impl Engine {
    pub(super) fn keep_vigil(&mut self, session: &mut Session, now: Instant) {
        let live = self.schedule.waits().filter_map(|(wait, _)| match wait {
            Wait::Live(awaited, id) => Some((*awaited, self.schedule.find(id)?.step.clone())),
            _ => None,
        });
        for (awaited, step) in live.collect::<Vec<_>>() {
            let wait = Wait::Live(awaited, step.id.clone());
            let began = *self.vigil.began.entry(wait.clone()).or_insert(now);
            let is_over = match awaited {
                Awaited::Hook => self.watch_hook(session, &step, began),
                Awaited::Server => self.watch_server(session, &step, began),
                Awaited::Injector => self.watch_injector(session, &step, began),
            };
            if is_over {
                session.live.forget(&step.id);
                self.vigil.began.remove(&wait);
                self.vigil.over.insert(wait);
            }
        }
    }

    fn stall(
        &mut self,
        session: &mut Session,
        headway: Option<&Headway>,
        began: Instant,
    ) -> Option<Stall> {
        let (now, nodes) = (Instant::now(), session.live.nodes());
        let size = nodes.map_or(0, |nodes| nodes.all + nodes.ready);
        let growth = self.vigil.growth.filter(|(most, _)| *most >= size);
        let (_, grew_at) = *self.vigil.growth.insert(growth.unwrap_or((size, now)));
        let caller = match self.on_rejection {
            OnRejection::GiveUp => Caller::Person,
            _ if self.controls.holds_the_hand_off.get() => Caller::HandOff,
            _ => Caller::FirstBoot,
        };
        Stall::find(caller, headway, nodes, now - began.max(grew_at))
    }

    fn watch_hook(&mut self, session: &mut Session, step: &Step, began: Instant) -> bool {
        let Some(Course::Running(name)) = self.hooks.course(&step.id).cloned() else {
            return true;
        };
        let course = match session.live.hook(&step.id, &name) {
            Some(Headway::Succeeded) => Course::Ran,
            Some(Headway::Gone) => {
                self.reporter.once(of_vanished_hook(step, &name));
                Course::Ran
            }
            Some(Headway::Failed(why)) => {
                Course::Failed(hooks::failure(step, &name, &why, self.on_rejection).into())
            }
            headway => match self.stall(session, headway.as_ref(), began) {
                Some(stall) => {
                    self.reporter.once(of_unfinished_hook(step, &name, stall));
                    Course::PassedOver
                }
                None => return false,
            },
        };
        self.hooks.set(step, course);
        true
    }

    /// Whether a webhook may be stored that refuses pods which its own server needs.
    fn watch_server(&mut self, session: &mut Session, step: &Step, began: Instant) -> bool {
        let Some((injector, (namespace, service))) = served(step) else {
            return true;
        };
        // The server need not be Ready, for which some wait to see their configuration.
        let headway = session.live.pods(&step.id, namespace, &injector.server);
        if headway == Some(Headway::Running) || session.observer.has_endpoints(namespace, service) {
            return true;
        }
        match self.stall(session, headway.as_ref(), began) {
            Some(Stall::NothingRuns) => true,
            // Its server would wait for a Node that it keeps from becoming Ready.
            _ if injector.refuses == Reach::TheCluster => false,
            Some(Stall::NoRoom) => true,
            Some(Stall::Slow) => headway > Some(Headway::Untouched),
            None => false,
        }
    }

    /// Whether no pod can slip past the webhook any more.
    fn watch_injector(&mut self, session: &mut Session, step: &Step, began: Instant) -> bool {
        if let Some((injector, (namespace, service))) = served(step)
            && injector.fails_open
            // Both are asked, so that both watches run.
            && !(session.live.has_authority(&step.id)
                & session.observer.has_endpoints(namespace, service))
        {
            self.vigil.in_force.remove(&step.id);
            let headway = session.live.pods(&step.id, namespace, &injector.server);
            let stall = self.stall(session, headway.as_ref(), began);
            // A pod that slips past stays as it is, so only a first boot takes that risk.
            let stall = stall.filter(|stall| {
                *stall != Stall::NothingRuns || self.controls.holds_the_hand_off.get()
            });
            let notice = stall.map(|stall| self.of_absent_injector(step, stall));
            return notice.map(|notice| self.reporter.once(notice)).is_some();
        }
        let in_force = self.vigil.in_force.entry(step.id.clone());
        in_force.or_insert_with(Instant::now).elapsed() >= PROPAGATION
    }

    fn of_absent_injector(&self, step: &Step, stall: Stall) -> Notice {
        let followers = self.schedule.open().map(|entry| &entry.step);
        let followers = followers.filter(|other| other.injected_by.contains(&step.id));
        let summary = format!(
            "workloads are stored although {} does not work yet, as {}",
            step.id,
            stall.reason()
        );
        let cause = Cause::warning(Id::InjectorAbsent, summary)
            .about(Subject::Object(step.id.to_string()))
            .with_evidence(followers.take(100).map(|other| other.id.to_string()))
            .with_fix(
                "once the webhook's server runs, delete their pods, so that it sees new ones",
            );
        Notice::of(Kind::Finding, cause)
    }
}

fn served(step: &Step) -> Option<(&Injector, &(String, String))> {
    let injector = step.injector.as_deref()?;
    Some((injector, injector.service.as_ref()?))
}

/// Helm too goes on without it. To run it again unasked could do its work twice.
fn of_vanished_hook(step: &Step, name: &str) -> Notice {
    let summary = format!(
        "the Helm hook {} went before it was seen to end, so it may have failed",
        step.id
    );
    let selector = format!("involvedObject.name={name}");
    let events = hooks::kubectl(step, "get events --field-selector", &selector);
    let cause = Cause::warning(Id::HookResultUnknown, summary)
        .about(Subject::Object(step.id.to_string()))
        .with_command("to see how it ended", events);
    Notice::of(Kind::Finding, cause)
}

/// It is normal that workers come after the masters, so only a slow hook is worth a warning.
fn of_unfinished_hook(step: &Step, name: &str, stall: Stall) -> Notice {
    let summary = format!(
        "Going on before the Helm hook {} has finished, as {}. It can still run, and its \
         release's hooks are not deleted",
        step.id,
        stall.reason()
    );
    let cause =
        Cause::note(Id::HookUnfinished, summary).about(Subject::Object(step.id.to_string()));
    if stall != Stall::Slow {
        return notices::without_advice(Kind::Waiting, cause);
    }
    let cause = Cause {
        severity: Severity::Warning,
        ..cause
    };
    let describe = hooks::kubectl(step, "describe pod", name);
    Notice::of(Kind::Finding, cause.with_command("to see why", describe))
}
