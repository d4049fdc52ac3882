//! The objects that the agent says are held up, and the kinds among them that nothing serves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use futures_util::future::join_all;

use crate::checks::manifests::known_kinds;
use crate::cluster::{Api, discovery};
use crate::diagnosis::{Blocked, BlockedAs, Cause, Located, Severity};
use crate::json::Lenient;
use crate::manifest::{GroupKind, Object, kinds};
use crate::plan::Plan;
use crate::state::Progress;
use crate::text::shell_word;

const ALL_KINDS_AT_ONCE: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

pub fn finding(blocked: &Blocked) -> Cause {
    let cause = &blocked.cause.summary;
    let finding = match blocked.outcome {
        BlockedAs::Rejected => Cause::error(
            "manifest-rejected",
            format!("a manifest is rejected: {cause}"),
        ),
        BlockedAs::Retrying => {
            Cause::warning("manifest-retrying", format!("writes keep failing: {cause}"))
        }
        BlockedAs::Waiting => Cause::warning("manifest-waiting", format!("objects wait: {cause}")),
    };
    finding
        .with_evidence(blocked.objects.iter().map(Located::to_string))
        .with_fix(with_skip(&blocked.cause.fix.to_string(), blocked))
}

fn with_skip(fix: &str, blocked: &Blocked) -> String {
    match &blocked.objects[..] {
        [only] if !fix.contains("recover skip") => {
            let file = || only.file.display().to_string();
            let target = shell_word(only.object.clone().unwrap_or_else(file));
            let skip = format!("to go on without it, run: pilotlight recover skip {target}");
            format!("{fix}\n{skip}").trim_start().into()
        }
        _ => fix.into(),
    }
}

/// The waiting objects whose kind the server does not serve.
#[derive(Default)]
pub struct MissingKinds<'a> {
    /// By API version and kind.
    objects: BTreeMap<(&'a str, &'a GroupKind), Vec<&'a Object>>,
    known: Vec<GroupKind>,
}

impl<'a> MissingKinds<'a> {
    pub async fn find(api: &Api, plan: &'a Plan, progress: &Progress) -> Self {
        let waiting = waiting_objects(plan, progress);
        if waiting.is_empty() {
            return Self::default();
        }
        let versions: BTreeSet<&str> = waiting.iter().map(|object| &*object.api_version).collect();
        let listings = versions
            .iter()
            .map(|version| discovery::listing(api, version));
        let (listings, served) = tokio::join!(join_all(listings), served_kinds(api));
        let listings: BTreeMap<&str, _> = versions.iter().copied().zip(listings).collect();

        let mut missing = Self {
            objects: BTreeMap::new(),
            known: [served, known_kinds(plan)].concat(),
        };
        for object in waiting {
            let is_missing = match listings.get(&*object.api_version) {
                Some(Ok(listing)) => !listing.contains_key(&object.id.kind.kind),
                Some(Err(error)) => error.is_not_found(),
                None => false,
            };
            if is_missing {
                let key = (&*object.api_version, &object.id.kind);
                missing.objects.entry(key).or_default().push(object);
            }
        }
        missing
    }

    pub fn explains(&self, blocked: &Blocked) -> bool {
        let objects = self.objects.values().flatten();
        let places: BTreeSet<_> = objects.map(|object| place_of(object)).collect();
        let is_covered = |located: &Located| places.contains(&(&*located.file, located.line));
        blocked.outcome == BlockedAs::Waiting && blocked.objects.iter().all(is_covered)
    }

    /// Operators bring their kinds late, so only a slip or a long wait is an error.
    pub fn findings(&self, has_waited_long: bool) -> Vec<Cause> {
        let describe = |((version, kind), objects): (&(&str, &GroupKind), &Vec<&Object>)| {
            let is_known = self.known.contains(kind);
            let nearest = kinds::nearest(kind, &self.known).filter(|_| !is_known);
            let is_slip = nearest.is_some_and(|near| near.group == kind.group);
            let cure = match nearest {
                Some(near) => format!("if you meant {}, correct the file", near.qualified()),
                None if is_known => "check the version in apiVersion, and the kind's CRD".into(),
                None => "add its CRD to manifests/, or see to the operator that creates it".into(),
            };
            let skips = objects.iter().take(3).map(|object| {
                let target = shell_word(&object.id);
                format!("\nto go on without it, run: pilotlight recover skip {target}")
            });
            let summary = format!("the API does not serve the kind {} of {version}", kind.kind);
            let waiting = |object: &&Object| format!("{} ({}) waits", object.id, object.place());
            Cause::new(
                Severity::error_if(is_slip || has_waited_long),
                "kind-missing",
                summary,
            )
            .with_evidence(objects.iter().map(waiting))
            .with_fix(cure + &skips.collect::<String>())
        };
        self.objects.iter().map(describe).collect()
    }
}

fn place_of(object: &Object) -> (&Path, Option<usize>) {
    (&object.file, Some(object.line))
}

/// Leaves out those whose CRD is itself held up, since that is their cause.
fn waiting_objects<'a>(plan: &'a Plan, progress: &Progress) -> Vec<&'a Object> {
    let mut outcomes = BTreeMap::new();
    for blocked in &progress.blocked {
        for located in &blocked.objects {
            outcomes.insert((&*located.file, located.line), blocked.outcome);
        }
    }
    let objects = || plan.steps.iter().map(|step| &*step.object);
    let held_up: BTreeSet<&GroupKind> = objects()
        .filter(|object| outcomes.contains_key(&place_of(object)))
        .filter_map(|crd| Some(&crd.defines.as_ref()?.0))
        .collect();
    objects()
        .filter(|object| outcomes.get(&place_of(object)) == Some(&BlockedAs::Waiting))
        .filter(|object| !held_up.contains(&object.id.kind))
        .collect()
}

/// Only for suggestions, so a server too old to list them all at once gives none.
async fn served_kinds(api: &Api) -> Vec<GroupKind> {
    let reply = api.get_as("/apis", ALL_KINDS_AT_ONCE).await;
    let groups = reply.and_then(|reply| reply.json()).unwrap_or_default();
    let mut served = Vec::new();
    for group in groups["items"].list() {
        let versions = group["versions"].list().iter();
        for resource in versions.flat_map(|version| version["resources"].list()) {
            let kind = resource["responseKind"]["kind"].text();
            served.push(GroupKind::new(group["metadata"]["name"].text(), kind));
        }
    }
    served
}
