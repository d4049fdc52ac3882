//! Holds the files against the cluster itself, and not against any record of what was done.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Deserialize;

use crate::api::discovery::Discovery;
use crate::api::{Api, Query, kubeconfig};
use crate::apply::{StoredNames, was_stored};
use crate::host::manifests::Manifests;
use crate::manifest::{GroupKind, ObjectId, kinds};
use crate::plan::{Plan, Step};
use crate::state::{State, StateDir};
use crate::text;

const SIDE_BY_SIDE: usize = 16;
const CALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Found<'a> {
    pub absent: Vec<&'a Step>,
    /// Their kind could not be listed.
    pub unknown: Vec<&'a Step>,
}

/// One list of names for each kind.
pub async fn search<'a>(api: &Api, steps: impl Iterator<Item = &'a Step>) -> Found<'a> {
    let mut by_kind: BTreeMap<&GroupKind, Vec<&Step>> = BTreeMap::new();
    for step in steps {
        by_kind.entry(&step.id.kind).or_default().push(step);
    }
    let discovery = Discovery::new(api);
    let lists = by_kind.into_values().map(async |steps| {
        let query = query_for(&discovery, steps[0]).await;
        // The server's cache answers far sooner, but may lag. So only etcd can say that one is absent.
        let absent = match absent_from(api, query.clone().cached(), &steps).await {
            Some(absent) if absent.is_empty() => Some(absent),
            _ => absent_from(api, query, &steps).await,
        };
        (absent, steps)
    });
    let mut lists = stream::iter(lists).buffered(SIDE_BY_SIDE);
    let mut found = Found::default();
    while let Some((absent, steps)) = lists.next().await {
        match absent {
            Some(absent) => found.absent.extend(absent),
            None => found.unknown.extend(steps),
        }
    }
    found
}

/// For all objects of the same kind as `example`.
async fn query_for(discovery: &Discovery, example: &Step) -> Query {
    let (api_version, kind) = (&example.object.api_version, &example.id.kind);
    let query = match discovery.resolve(api_version, &kind.kind).await {
        Ok(Some(resource)) => Query::at(resource.everywhere()),
        // Another version may serve it by now.
        _ => Query::of_kind(kind),
    };
    query.metadata_only()
}

/// `None` if the list cannot be read.
async fn absent_from<'a>(api: &Api, query: Query, steps: &[&'a Step]) -> Option<Vec<&'a Step>> {
    #[derive(Deserialize)]
    struct Listed {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        namespace: String,
        name: String,
        deletion_timestamp: Option<String>,
    }
    let mut live = HashSet::new();
    let listed = query.list_as(api, |Listed { metadata }| {
        if metadata.deletion_timestamp.is_none() {
            live.insert((metadata.namespace, metadata.name));
        }
    });
    listed.await.ok()?;
    let is_absent = |step: &&Step| {
        let mut places = [step.id.namespace_or_default(), ""].into_iter();
        !places.any(|namespace| live.contains(&(namespace.into(), step.id.name.clone())))
    };
    Some(steps.iter().copied().filter(is_absent).collect())
}

/// The objects and broken files in the assets that are neither skipped nor seen in the cluster.
pub async fn unconfirmed(dir: &StateDir, state: &State) -> Vec<String> {
    let assets = state.settings.assets();
    let manifests = Manifests::read(&assets.manifest_roots());
    let is_skipped = |file: &Path| state.skipped.contains(&*file.to_string_lossy());
    let broken = manifests
        .files()
        .filter(|file| file.problem.is_some() && !is_skipped(&file.path));
    let mut names: Vec<String> = broken.map(|file| file.path.display().to_string()).collect();
    names.extend(
        assets
            .missing_manifests(state.had_manifests)
            .map(|folder| folder.subject.name().into()),
    );

    let plan = Plan::of(manifests.files());
    let mut steps: Vec<&Step> = plan.steps.iter().collect();
    steps.retain(|step| {
        !is_skipped(&step.object.file) && !state.skipped.contains(&step.id.qualified())
    });
    // Only the record can tell a Job that has cleared itself away from one that never was.
    let was_stored = was_stored(&dir.path(), state.cluster.as_deref().unwrap_or_default());
    steps.retain(|step| !(step.clears_itself() && was_stored(&step.id)));
    for path in [assets.local_kubeconfig(), assets.cluster_kubeconfig()] {
        if let Ok(api) = kubeconfig::connect(&path, CALL_LIMIT)
            && api.get("/api").await.is_ok()
        {
            let found = search(&api, steps.into_iter()).await;
            steps = found.unknown;
            let (names, discovery) = (StoredNames::for_steps(&plan.steps), Discovery::new(&api));
            for step in found.absent {
                if !has_older_name(&api, &discovery, &names, step).await {
                    steps.push(step);
                }
            }
            break;
        }
    }
    names.extend(steps.iter().map(|step| step.id.to_string()));
    names
}

/// An object with `generateName` keeps the name that it was stored under when its file is edited.
async fn has_older_name(
    api: &Api,
    discovery: &Discovery,
    names: &StoredNames,
    step: &Step,
) -> bool {
    let resolved = discovery
        .resolve(&step.object.api_version, &step.id.kind.kind)
        .await;
    let Ok(Some(resource)) = resolved else {
        return false;
    };
    matches!(names.find(api, &resource, &step.id).await, Ok(Some(_)))
}

/// With the namespace `default`, which a plan leaves out, since a person will look for it there.
pub fn full_name(id: &ObjectId) -> String {
    match kinds::is_namespaced(&id.kind) {
        Some(true) => format!("{}/{}/{}", id.kind.kind, id.namespace_or_default(), id.name),
        _ => id.to_string(),
    }
}

pub fn apply_command<'a>(files: impl Iterator<Item = &'a Path>, kubeconfig: &Path) -> String {
    let word = |path: &Path| text::shell_word(path.display());
    let files: BTreeSet<&Path> = files.collect();
    let files: Vec<String> = files.into_iter().take(20).map(word).collect();
    format!(
        "pilotlight apply {} --kubeconfig {}",
        files.join(" "),
        word(kubeconfig)
    )
}
