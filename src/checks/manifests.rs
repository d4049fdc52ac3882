//! What can be said of manifests without a server. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::diagnosis::{Cause, merged};
use crate::manifest::path::{FieldPath, Segment};
use crate::manifest::{GroupKind, ManifestFile, Object, ObjectId, kinds};
use crate::plan::Plan;
use crate::repair::{self, Mode, Repairer, Scope, schema};
use crate::state::progress::RepairRecord;

fn rejected(cause: &str, who: String, fix: &str) -> Cause {
    Cause::error(
        "manifest-rejected",
        format!("a manifest is rejected: {cause}"),
    )
    .because(who)
    .with_fix(fix)
}

fn located(object: &Object) -> String {
    format!("{} ({})", object.id, object.place())
}

/// Files that cannot be read, and objects that can never be applied as written.
pub fn broken<'a>(files: impl Iterator<Item = &'a ManifestFile>, plan: &Plan) -> Vec<Cause> {
    let unreadable = files.filter_map(|file| {
        let problem = file.problem.as_ref()?;
        Some(rejected(
            &problem.cause,
            problem.place(&file.path),
            &problem.fix,
        ))
    });
    let flawed = plan.steps.iter().filter_map(|step| {
        let flaw = step.flaw.as_ref()?;
        Some(rejected(&flaw.cause, located(&step.object), &flaw.fix))
    });
    merged(unreadable.chain(flawed))
}

pub fn duplicates(plan: &Plan) -> Option<Cause> {
    let finding = Cause::warning("manifest-duplicate", "an object is defined twice")
        .with_evidence(plan.duplicates.iter().map(ToString::to_string))
        .with_fix("remove one of the definitions");
    (!plan.duplicates.is_empty()).then_some(finding)
}

/// Kubernetes' own kinds, and those that the plan's CRDs define.
pub fn known_kinds(plan: &Plan) -> Vec<GroupKind> {
    let steps = plan.steps.iter();
    let defined = steps.filter_map(|step| Some(step.object.defines.clone()?.0));
    kinds::built_in().chain(defined).collect()
}

/// Kinds and namespaces that the plan uses and does not define. Operators create those.
pub fn undefined(plan: &Plan) -> Vec<Cause> {
    let known = known_kinds(plan);
    let ids: BTreeSet<&ObjectId> = plan.steps.iter().map(|step| &step.id).collect();
    let mut unknown_kinds: BTreeMap<&GroupKind, &Object> = BTreeMap::new();
    let mut namespaces: BTreeMap<&str, &Object> = BTreeMap::new();
    for step in &plan.steps {
        if !known.contains(&step.id.kind) {
            unknown_kinds.entry(&step.id.kind).or_insert(&step.object);
        }
        let namespace = step.id.namespace_or_default();
        if !kinds::SYSTEM_NAMESPACES.contains(&namespace)
            && !ids.contains(&ObjectId::of_namespace(namespace))
        {
            namespaces.entry(namespace).or_insert(&step.object);
        }
    }
    let kinds = unknown_kinds.into_iter().map(|(kind, user)| {
        let guess = kinds::nearest(kind, &known)
            .map(|near| format!("; the nearest known kind is {}", near.qualified()));
        let summary = "objects will wait until something else defines their kind";
        let (name, guess) = (kind.qualified(), guess.unwrap_or_default());
        Cause::note("kind-undefined", summary).because(format!("{name} ({}){guess}", user.place()))
    });
    let namespaces = namespaces.into_iter().map(|(name, user)| {
        let summary = "objects will wait until something else creates their namespace";
        Cause::note("namespace-undefined", summary).because(format!("{name} ({})", user.place()))
    });
    merged(kinds.chain(namespaces))
}

/// Holds each custom resource against its CRD in the plan: the repairs, and what none can mend.
pub fn against_schemas(plan: &Plan, mode: Mode) -> (Vec<RepairRecord>, Vec<Cause>) {
    let objects = || plan.steps.iter().map(|step| &*step.object);
    let used: BTreeSet<&GroupKind> = objects().map(|object| &object.id.kind).collect();
    let crds: HashMap<&GroupKind, Value> = objects()
        .filter_map(|crd| Some((used.get(&crd.defines.as_ref()?.0)?, crd)))
        .map(|(kind, crd)| (*kind, crd.value()))
        .collect();

    let (mut repairs, mut findings) = (Vec::new(), Vec::new());
    for object in objects() {
        let Some(crd) = crds.get(&object.id.kind) else {
            continue;
        };
        let version = schema::version(crd, object.version());
        if version["served"] != true {
            let summary = format!("its CRD does not serve {}", object.api_version);
            let finding = Cause::warning("version-undefined", summary).because(located(object));
            findings.push(finding.with_fix("use a version that the CRD serves"));
            continue;
        }
        let mut repairer = Repairer::new(version, Scope::of(mode), object.value());
        repairer.repair_by_schema();
        findings.extend(unmended(object, version, &repairer.object));
        repairs.extend(repairer.repairs.into_iter().map(|repair| RepairRecord {
            object: object.id.to_string(),
            repair,
        }));
    }
    (repairs, merged(findings))
}

fn unmended(object: &Object, version: &Value, mended: &Value) -> Vec<Cause> {
    let mut thorough = Repairer::new(version, Scope::of(Mode::All), mended.clone());
    let mut refusals = thorough.refusals();
    refusals.retain(|(path, _)| is_fatal(&version["schema"]["openAPIV3Schema"], mended, path));
    if refusals.is_empty() {
        return Vec::new();
    }
    thorough.repair_by_schema();
    let beyond_repair = thorough.refusals();
    let describe = |refusal: &(FieldPath, String)| {
        let fix = if beyond_repair.contains(refusal) {
            "give the field a value"
        } else {
            "give the field a value, remove it, or pass --repair=all"
        };
        let (path, rule) = refusal;
        rejected(&format!("{path} is empty but {rule}"), located(object), fix)
    };
    refusals.iter().map(describe).collect()
}

/// The server drops or defaults a null that it can, and a status that says nothing is skipped.
fn is_fatal(root: &Value, object: &Value, path: &FieldPath) -> bool {
    let is_status = path.0.first() == Some(&Segment::Key("status".into()));
    if is_status && repair::is_hollow(&object["status"]) {
        return false;
    }
    let is_null = path.get(object).is_some_and(Value::is_null);
    let has_default = !schema::at(root, path)["default"].is_null();
    !(is_null && (has_default || schema::is_optional(root, object, path)))
}
