//! What an object must wait for, judged from the schedule and the watches, without a request.

use std::time::Duration;

use super::admission;
use super::observer::Observer;
use super::schedule::{Entry, ObjectState, Schedule, Wait};
use crate::diagnosis::Diagnosis;
use crate::manifest::{GroupKind, ObjectId, kinds};
use crate::plan::Stage;

/// How long a CRD that we created may take to be established before that is worth a word.
const ESTABLISHING: Duration = Duration::from_secs(5);

pub struct Readiness<'a> {
    pub schedule: &'a Schedule,
    pub observer: &'a Observer,
}

impl<'a> Readiness<'a> {
    pub fn obstacle(&self, entry: &Entry) -> Option<Wait> {
        let (id, api_version) = (&entry.step.id, &entry.step.object.api_version);
        if self.kind_is_missing(api_version, &id.kind) {
            return Some(Wait::Kind {
                api_version: api_version.clone(),
                kind: id.kind.clone(),
            });
        }
        // Only the server can be sure that these are needed, so in doubt it is asked.
        let namespace = self.namespace_of(entry);
        let mut likely_needs = namespace.iter().chain(&entry.learned);
        let missing = likely_needs.find(|need| self.exists(need) == Some(false));
        let missing = missing.or_else(|| {
            entry
                .step
                .needs
                .iter()
                .find(|need| self.exists(need) != Some(true))
        });
        if let Some(need) = missing {
            return Some(Wait::Object(need.clone()));
        }
        if self
            .schedule
            .held()
            .any(|held| held.step.id.kind == id.kind && held.step.wave < entry.step.wave)
        {
            return Some(Wait::Turn(id.kind.clone()));
        }
        self.endangered_by(entry).map(|_| Wait::Webhook(id.clone()))
    }

    /// One object stands for all that share its wait.
    pub fn ended_waits(&self) -> Vec<Wait> {
        let waits = self.schedule.waits();
        let ended = waits.filter(|(wait, first)| self.obstacle(first).as_ref() != Some(wait));
        ended.map(|(wait, _)| wait.clone()).collect()
    }

    fn kind_is_missing(&self, api_version: &str, kind: &GroupKind) -> bool {
        let aggregated = self.observer.aggregated(api_version);
        if matches!(aggregated, Some((_, Err(_)))) {
            return true;
        }
        let is_watched = self.observer.sees_new_kinds() && aggregated.is_none();
        let crd = self.observer.crd(kind);
        if crd.is_some_and(|crd| crd.serves(api_version)) {
            return false;
        }
        if is_watched && (crd.is_some() || self.schedule.definition(kind).is_some()) {
            return true;
        }
        // Where no watch would announce the kind, discovery is asked more often.
        let is_announced = is_watched && kinds::is_namespaced(kind).is_none();
        let max_age = Duration::from_secs(if is_announced { 60 } else { 3 });
        self.observer
            .discovery
            .lacks(api_version, &kind.kind, max_age)
    }

    fn namespace_of(&self, entry: &Entry) -> Option<ObjectId> {
        let id = &entry.step.id;
        if id.namespace.is_empty() || kinds::SYSTEM_NAMESPACES.contains(&id.namespace.as_str()) {
            return None;
        }
        let namespaced = kinds::is_namespaced(&id.kind)
            .or_else(|| Some(self.observer.crd(&id.kind)?.namespaced))
            .or_else(|| {
                Some(
                    self.observer
                        .discovery
                        .known(&entry.step.object.api_version, &id.kind.kind)?
                        .namespaced,
                )
            });
        namespaced?.then(|| ObjectId::of_namespace(&id.namespace))
    }

    fn exists(&self, id: &ObjectId) -> Option<bool> {
        match self.schedule.find(id).map(|entry| &entry.state) {
            Some(ObjectState::Done { .. }) => Some(true),
            Some(ObjectState::New) => Some(false),
            Some(_) => Some(self.observer.exists(id) == Ok(true)),
            None => self.observer.exists(id).ok(),
        }
    }

    /// An object still to come that this entry's webhooks would block.
    fn endangered_by(&self, entry: &Entry) -> Option<&'a Entry> {
        if entry.step.stage != Stage::Admission {
            return None;
        }
        admission::fail_closed(&entry.step.object)
            .iter()
            .find_map(|hook| {
                let endangered = self.schedule.open().find(|other| {
                    let object = &other.step.object;
                    let resource = self
                        .observer
                        .crd(&object.id.kind)
                        .map(|crd| crd.resource(&object.api_version));
                    let resource = resource.or_else(|| {
                        self.observer
                            .discovery
                            .known(&object.api_version, &object.id.kind.kind)
                    });
                    let comes_after = other.step.stage == Stage::Admission
                        || other.step.needs.contains(&entry.step.id);
                    !comes_after
                        && hook.matches(
                            object,
                            resource.as_ref().map(|resource| resource.plural.as_str()),
                        )
                })?;
                let is_up = hook
                    .service
                    .as_ref()
                    .is_some_and(|(namespace, name)| self.observer.has_endpoints(namespace, name));
                (!is_up).then_some(endangered)
            })
    }

    /// Whether the wait is a normal part of applying, and over in a moment.
    pub fn is_brief(&self, wait: &Wait) -> bool {
        match wait {
            Wait::Turn(_) => true,
            // These two have ended, and only the write is still under way.
            Wait::Kind { api_version, kind }
                if self
                    .observer
                    .crd(kind)
                    .is_some_and(|crd| crd.serves(api_version)) =>
            {
                self.observer.aggregated(api_version).is_none()
            }
            Wait::Object(id) => self.exists(id) == Some(true),
            Wait::Kind { kind, .. } => self.schedule.definition(kind).is_some_and(
                |crd| matches!(crd.state, ObjectState::Done { at } if at.elapsed() < ESTABLISHING),
            ),
            Wait::Webhook(_) => false,
        }
    }

    /// Whether earlier objects have left the line but are about to be stored.
    pub fn has_stragglers(&self) -> bool {
        self.schedule.held().next().is_some()
            || self.schedule.waits().any(|(wait, _)| self.is_brief(wait))
    }

    /// The plan's own object that would end the wait.
    fn provider(&self, wait: &Wait) -> Option<&'a Entry> {
        match wait {
            Wait::Kind { kind, .. } => self.schedule.definition(kind),
            Wait::Object(id) => self.schedule.find(id),
            Wait::Webhook(id) => self.endangered_by(self.schedule.find(id)?),
            Wait::Turn(_) => None,
        }
    }

    /// Whether the wait leads, perhaps through others, to a rejected object.
    pub fn is_dead_end(&self, wait: &Wait) -> bool {
        let providers = std::iter::successors(self.provider(wait), |entry| match &entry.state {
            ObjectState::Waiting(wait) => self.provider(wait),
            _ => None,
        });
        providers
            .take(self.schedule.entries().len())
            .any(|entry| matches!(entry.state, ObjectState::Rejected(_)))
    }

    pub fn describe(&self, wait: &Wait) -> Diagnosis {
        let (cause, mut fix) = match wait {
            Wait::Kind { api_version, kind } => self.describe_kind(api_version, kind),
            Wait::Object(id) => self.describe_object(id),
            Wait::Turn(kind) => (
                format!("the server holds an earlier {}", kind.kind),
                "wait".into(),
            ),
            Wait::Webhook(_) => (
                "it fails closed, has no endpoints yet, and would block objects \
                 that are still to come"
                    .into(),
                "let those objects be stored, or start the webhook's server".into(),
            ),
        };
        if let Some(provider) = self.provider(wait)
            && matches!(provider.state, ObjectState::Rejected(_))
        {
            fix = format!(
                "correct {}, which was rejected",
                provider.step.object.place()
            );
        }
        Diagnosis { cause, fix }
    }

    fn describe_object(&self, id: &ObjectId) -> (String, String) {
        let is_planned = self.schedule.find(id).is_some();
        let cause = match (!is_planned).then(|| self.observer.exists(id)) {
            Some(Err(why)) => format!("{id} cannot be looked up: {why}"),
            _ => format!("{id} does not exist yet"),
        };
        (
            cause,
            "wait for its operator to create it, or add a manifest for it".into(),
        )
    }

    fn describe_kind(&self, api_version: &str, kind: &GroupKind) -> (String, String) {
        let name = &kind.kind;
        let start_it = || "start the server behind that APIService".to_string();
        match (
            self.observer.aggregated(api_version),
            self.observer.crd(kind),
        ) {
            (Some((service, Err(reason))), _) => (
                format!("APIService {service} is not Available: {reason}"),
                start_it(),
            ),
            (Some((service, Ok(()))), _) => {
                let answer = self
                    .observer
                    .discovery
                    .refusal(api_version)
                    .map(|error| format!(": it answers {error}"));
                let cause = format!(
                    "APIService {service} does not serve {name}{}",
                    answer.unwrap_or_default()
                );
                (
                    cause,
                    "check the kind's name, and the server behind that APIService".into(),
                )
            }
            (None, Some(crd)) => match &crd.established {
                Err(reason) => (
                    format!("the CRD of {name} is not established: {reason}"),
                    "correct the CRD".into(),
                ),
                Ok(_) => {
                    let cause = format!(
                        "{name} is served as {}, not as {api_version}",
                        crd.served.join(", ")
                    );
                    (
                        cause,
                        "correct apiVersion, unless an operator is to add that version".into(),
                    )
                }
            },
            (None, None) => {
                let fix = match kinds::nearest(kind, &self.observer.known_kinds()) {
                    _ if kinds::is_namespaced(kind).is_some() => {
                        "correct the version in apiVersion".into()
                    }
                    Some(near) if near.group.is_empty() => {
                        format!("wait for its CRD; or did you mean {} of v1?", near.kind)
                    }
                    Some(near) => format!(
                        "wait for its CRD; or did you mean {} of {}?",
                        near.kind, near.group
                    ),
                    None => "wait for its operator, or add its CRD to the manifests".into(),
                };
                (
                    format!("the kind {name} of {api_version} is not served yet"),
                    fix,
                )
            }
        }
    }
}
