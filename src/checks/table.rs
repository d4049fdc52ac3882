//! The one list of checks of the assets, and the occasions on which each is made.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use super::judged::Judged;
use super::static_pods::StaticPods;
use super::{
    Options, accounts, images, kubeconfig, kubelet, layout, machine_configs, manifests, networks,
    rivals, schemas, serving, templates, tls,
};
use crate::assets::Assets;
use crate::cause::{Cause, Id};
use crate::config::{Settings, Validation};
use crate::host::manifests::Manifests;
use crate::host::view::View;
use crate::manifest::{ManifestFile, Object};
use crate::plan::Plan;
use crate::schema::budget;
use crate::state::progress::RepairRecord;
use Occasion::{Doctor, ManifestsRead, Offline, Stalled, Start};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Occasion {
    /// `check`, and the commands that write a config.
    Offline,
    /// Before `start` touches the host. It must be quick, and leaves to the server what that judges.
    Start,
    /// `start` has read the manifests, which it does beside its first steps. Nothing here stops it.
    ManifestsRead,
    /// A run that gets no further.
    Stalled,
    /// The run's last look before it takes the control plane away.
    HandOff,
    #[default]
    Doctor,
}

/// The subjects of the line `Fine:`.
pub const KUBECONFIG: &str = "kubeconfig";
const CERTIFICATES: &str = "certificates";
pub const STATIC_PODS: &str = "static pods";
pub const MANIFESTS: &str = "manifests";

type Check = (&'static str, &'static [Occasion], fn(&Inputs) -> Vec<Cause>);

#[rustfmt::skip]
const CHECKS: &[Check] = &[
    (KUBECONFIG, &[Offline, Start, Doctor], kubeconfigs),
    (KUBECONFIG, &[Offline, Start, Stalled, Doctor], serving_names),
    (CERTIFICATES, &[Offline, Start, Stalled, Doctor], |it| tls::check(it.assets, &it.settings.secrets_dir, &it.pods)),
    (STATIC_PODS, &[Offline, Start, Stalled, Doctor], |it| it.pods.check(it.assets.1)),
    (STATIC_PODS, &[Offline], |it| it.pods.twins()),
    (STATIC_PODS, &[Start, Stalled, Doctor], |it| it.pods.shadows(it.settings)),
    (STATIC_PODS, &[Offline], |it| kubelet::check(it.assets, &it.pods, it.options.validate)),
    // The host's kubelet may be newer than our schemas, so no field is called unknown there.
    (STATIC_PODS, &[Start, Stalled, Doctor], |it| kubelet::check(it.assets, &it.pods, Validation::Ignore)),
    (MANIFESTS, &[Offline], |it| it.unrendered.clone()),
    (MANIFESTS, &[Offline, Doctor], refusals),
    (MANIFESTS, &[Offline, ManifestsRead, Doctor], |it| images::bad_references(it.assets.1, it.objects())),
    (MANIFESTS, &[Offline, ManifestsRead, Doctor], |it| networks::overlaps(it.assets.1, it.objects(), &it.pods)),
    (MANIFESTS, &[Offline, ManifestsRead, Doctor], |it| machine_configs::check(it.assets.1, it.objects())),
    (MANIFESTS, &[Offline], |it| Vec::from_iter(manifests::duplicates(&it.plan))),
    (MANIFESTS, &[Offline], |it| Vec::from_iter(manifests::other_hooks(&it.plan))),
    (MANIFESTS, &[Offline], |it| rivals::check(&it.plan)),
    (MANIFESTS, &[Offline], |it| accounts::misplaced(&it.plan)),
    (MANIFESTS, &[Offline], |it| manifests::undefined(&it.plan)),
    (MANIFESTS, &[Offline], |it| Vec::from_iter(manifests::ignored(it.ignored.iter().copied()))),
    (MANIFESTS, &[Offline], |it| Vec::from_iter(layout::no_network_plugin(it.assets, &it.pods, &it.plan))),
];

/// How much of the assets is still of use.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// The control plane is gone, and with it the use of its pods and certificates.
    AfterTeardown,
    /// The API answers, so its certificates and kubeconfig will do.
    PodsAlone,
    /// The path is no asset folder.
    ManifestsAlone,
}

/// What the checks go by.
pub struct Inputs<'a> {
    occasion: Occasion,
    scope: Scope,
    settings: &'a Settings,
    assets: Assets<'a>,
    options: &'a Options,
    pub pods: StaticPods,
    files: Vec<&'a ManifestFile>,
    ignored: Vec<&'a Path>,
    unrendered: Vec<Cause>,
    /// Empty for `start`, where the engine is about to make its own.
    pub plan: Plan,
    /// The agent has read the manifests, and knows better than we what the server refuses.
    pub is_applying: bool,
    /// Set by the check against the schemas.
    pub repairs: OnceCell<Vec<RepairRecord>>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        occasion: Occasion,
        scope: Scope,
        settings: &'a Settings,
        options: &'a Options,
        view: View<'a>,
    ) -> Self {
        let assets = Assets(&settings.asset_dir, view);
        Self {
            pods: match scope {
                Scope::All | Scope::PodsAlone => StaticPods::read(assets),
                _ => StaticPods::default(),
            },
            occasion,
            scope,
            settings,
            assets,
            options,
            files: Vec::new(),
            ignored: Vec::new(),
            unrendered: Vec::new(),
            plan: Plan::default(),
            is_applying: false,
            repairs: OnceCell::new(),
        }
    }

    /// Adds the manifests, but for the files and objects that a person has `skipped`.
    pub fn with_manifests(mut self, all: &'a Manifests, skipped: &BTreeSet<String>) -> Self {
        let unrendered = templates::find(all.files().filter(|_| self.occasion == Offline));
        let is_taken = |path: &Path| {
            !skipped.contains(&*path.to_string_lossy())
                && !unrendered
                    .iter()
                    .any(|source| path.starts_with(source.folder))
        };
        self.files = all.files().filter(|file| is_taken(&file.path)).collect();
        self.ignored = all
            .ignored
            .iter()
            .map(AsRef::as_ref)
            .filter(|path| is_taken(path))
            .collect();
        self.unrendered = unrendered.iter().map(|source| source.cause()).collect();
        if self.occasion != ManifestsRead {
            self.plan = Plan::of(self.files.iter().copied());
            self.plan
                .steps
                .retain(|step| !skipped.contains(&step.id.qualified()));
        }
        self
    }

    /// Makes the checks of this occasion. What is not there was not checked, so it is not fine.
    pub fn check(&self) -> Vec<(&'static str, Judged)> {
        let is_wanted = |(subject, when, _): &&Check| {
            let is_in_scope = match self.scope {
                Scope::All => true,
                Scope::AfterTeardown => [KUBECONFIG, MANIFESTS].contains(subject),
                Scope::PodsAlone => *subject == STATIC_PODS,
                Scope::ManifestsAlone => *subject == MANIFESTS,
            };
            is_in_scope && when.contains(&self.occasion)
        };
        let is_there = |subject| match subject {
            CERTIFICATES => !self.assets.1.tree(&self.assets.tls()).files.is_empty(),
            STATIC_PODS => !self.pods.pods.is_empty(),
            MANIFESTS => !self.files.is_empty(),
            _ => true,
        };
        let make = |(subject, _, check): &Check| {
            let mut causes = check(self);
            // A run has said the warnings at its start.
            causes.retain(|cause| cause.is_error() || self.occasion != Stalled);
            (*subject, Judged::of(causes, is_there(*subject)))
        };
        budget::bounded(|| CHECKS.iter().filter(is_wanted).map(make).collect())
    }

    fn objects(&self) -> impl Iterator<Item = &Object> + Clone {
        let unplanned = self.files.iter().filter(|_| self.occasion == ManifestsRead);
        let planned = self.plan.steps.iter().map(|step| &step.object);
        planned
            .chain(unplanned.flat_map(|file| &file.objects))
            .map(|object| &**object)
    }
}

/// Where Typhoon's layout is why a kubeconfig is missing, the layout is named instead.
fn kubeconfigs(it: &Inputs) -> Vec<Cause> {
    let is_torn_down = it.scope == Scope::AfterTeardown;
    let mut causes = kubeconfig::check(it.assets, is_torn_down, it.settings.tear_down_early);
    if let Some(layout) = layout::typhoon(it.assets) {
        let missing = causes
            .extract_if(.., |cause| cause.id == Id::KubeconfigMissing)
            .count();
        causes.push(layout.stopping_if(missing > 0));
    }
    causes
}

/// Only the static pods say which certificates are served, so this ends with them.
fn serving_names(it: &Inputs) -> Vec<Cause> {
    match it.scope {
        Scope::All => serving::check(it.assets, &it.pods),
        _ => Vec::new(),
    }
}

/// The files that cannot be read, and the objects that the server will refuse.
fn refusals(it: &Inputs) -> Vec<Cause> {
    if it.is_applying {
        return Vec::new();
    }
    let (repairs, refused) = schemas::against_schemas(it.assets.1, &it.plan, it.options);
    it.repairs.get_or_init(|| repairs);
    [
        manifests::broken(it.files.iter().copied(), &it.plan),
        refused,
    ]
    .concat()
}
