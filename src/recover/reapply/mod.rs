//! Overwriting live objects with a file's. It uses PUT, because server-side apply refuses the
//! nulls that the installer writes.

mod changes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::record::journal;
use super::redact::Redactor;
use super::targets::Targets;
use crate::apply;
use crate::cluster::discovery::{Discovery, Resource};
use crate::cluster::{Api, ApiError, kubeconfig};
use crate::failure::Failure;
use crate::host::manifests::{self, Manifests};

use crate::plan::{Plan, Step};
use crate::repair::{Mender, Mode, Scope, schema};
use crate::report::Kind;
use crate::state::control::{self, Request};
use crate::state::{State, StateDir};

const DEADLINE: Duration = Duration::from_secs(10);
/// How often, a quarter of a second apart, to look for a kind that this file has just defined.
const LOOKS_FOR_NEW_KIND: usize = 40;

pub struct Reapplication {
    api: Api,
    discovery: Discovery,
    repair: Mode,
    writes: Vec<Write>,
    redactor: Redactor,
}

struct Write {
    step: Step,
    /// What was shown, with the resourceVersion that it was compared at. `None` creates.
    replacement: Option<Value>,
    sets_status: bool,
}

impl Reapplication {
    pub async fn prepare(state: &State, typed: &Path) -> Result<(Self, Vec<String>), Failure> {
        let file = manifests::read_file(&locate(state, typed)?);
        if let Some(problem) = &file.problem {
            let cause = format!("{}: {}", problem.place(&file.path), problem.cause);
            return Err(Failure::needs_person(cause).with_fix(&problem.fix));
        }
        if file.objects.is_empty() {
            let cause = format!("{} holds no object", file.path.display());
            return Err(Failure::needs_person(cause).with_fix("give a manifest file"));
        }
        let assets = state.settings.assets();
        let kubeconfig = if state.extinguished {
            assets.cluster_kubeconfig()
        } else {
            assets.local_kubeconfig()
        };
        let api = kubeconfig::connect(&kubeconfig, DEADLINE)?;
        let mut this = Self {
            discovery: Discovery::new(&api),
            api,
            repair: state.settings.apply.repair,
            writes: Vec::new(),
            redactor: Redactor::default(),
        };
        for object in &file.objects {
            this.redactor.hide(&mut object.value());
        }
        let mut lines = Vec::new();
        for step in Plan::of([&file]).steps {
            lines.extend(this.compare(step).await?);
        }
        Ok((this, lines))
    }

    /// Notes the write that `step` needs, if any, and says what that changes.
    async fn compare(&mut self, step: Step) -> Result<Vec<String>, Failure> {
        if self.awaits_earlier_write(&step) {
            return Ok(self.plan_creation(step));
        }
        let resource = self.resource(&step, 1).await?;
        let (wanted, has_status) = self.body(&step, &resource).await?;
        let item = resource.item(&step.id);
        let live = self.api.find(&item).await;
        let Some(live) = live.map_err(|error| self.refusal(&step, &error))? else {
            let path = format!("{}?dryRun=All", resource.collection(&step.id));
            let reply = self.api.post(&path, wanted.to_string()).await;
            reply.map_err(|error| self.refusal(&step, &error))?;
            return Ok(self.plan_creation(step));
        };

        let replacement = changes::replacement(wanted.clone(), &live);
        let dry_run = format!("{item}?dryRun=All");
        let reply = self.api.put(&dry_run, replacement.to_string()).await;
        self.redactor.hide(&mut live.clone());
        let accepted = reply.and_then(|reply| reply.json());
        let accepted = accepted.map_err(|error| self.refusal(&step, &error))?;
        let mut lines = changes::of_object(&accepted, &live, &mut self.redactor);
        let mut sets_status = false;
        if has_status {
            let status_lines = changes::of_status(&wanted, &live, &mut self.redactor);
            sets_status = !status_lines.is_empty();
            lines.extend(status_lines);
        }
        if !lines.is_empty() {
            lines.insert(0, format!("overwrite {} (- live, + file)", step.id));
            self.writes.push(Write {
                step,
                replacement: Some(replacement),
                sets_status,
            });
        }
        Ok(lines)
    }

    /// The server cannot judge an object whose namespace or kind is yet to be created.
    fn awaits_earlier_write(&self, step: &Step) -> bool {
        let creations = self
            .writes
            .iter()
            .filter(|write| write.replacement.is_none());
        creations.map(|write| &write.step).any(|earlier| {
            let defines = earlier.object.defines.as_ref();
            defines.is_some_and(|(kind, _)| *kind == step.id.kind)
                || (earlier.id.kind.is_namespace() && earlier.id.name == step.id.namespace)
        })
    }

    fn plan_creation(&mut self, step: Step) -> Vec<String> {
        let line = format!("create {}", step.id);
        self.writes.push(Write {
            sets_status: step.object.has_status,
            replacement: None,
            step,
        });
        vec![line]
    }

    async fn resource(&self, step: &Step, looks: usize) -> Result<Resource, Failure> {
        let (version, kind) = (&step.object.api_version, &step.id.kind.kind);
        for look in 0..looks {
            if look > 0 {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            match self.discovery.resolve(version, kind).await {
                Ok(Some(resource)) => return Ok(resource),
                Err(error) if !error.is_not_found() => return Err(self.refusal(step, &error)),
                _ => {}
            }
        }
        let cause = format!("{}: the server has no {kind} in {version}", step.id);
        Err(Failure::needs_person(cause).with_fix("correct the kind, or create its CRD first"))
    }

    /// The object, repaired as `start` would, and whether its status is the file's to set.
    async fn body(&self, step: &Step, resource: &Resource) -> Result<(Value, bool), Failure> {
        let body = resource.body(&step.object);
        let Some(path) = resource.crd() else {
            return Ok((body, false));
        };
        let crd = self.api.find(&path).await;
        let crd = crd
            .map_err(|error| self.refusal(step, &error))?
            .unwrap_or_default();
        let version = schema::version(&crd, step.object.version());
        if version.is_null() {
            return Ok((body, false));
        }
        let mut mender = Mender::new(version, Scope::of(self.repair), body);
        mender.mend_by_schema();
        Ok((mender.object, step.object.has_status))
    }

    pub async fn perform(self, dir: &StateDir, done: &mut Vec<String>) -> Result<(), Failure> {
        let mut note = |message: String| {
            journal(Kind::Recovery, &format!("Recovery: {message}"));
            done.push(message);
        };
        for write in &self.writes {
            self.write(write, &mut note).await?;
        }
        // What waited for these objects need not sit out its pause. With no agent, nothing waits.
        let _ = control::ask(&dir.path(), &Request::Retry).await;
        Ok(())
    }

    async fn write(&self, write: &Write, note: &mut impl FnMut(String)) -> Result<(), Failure> {
        let Write { step, .. } = write;
        let resource = self.resource(step, LOOKS_FOR_NEW_KIND).await?;
        let (verb, reply) = match &write.replacement {
            Some(body) => {
                let path = resource.item(&step.id);
                ("Overwrote", self.api.put(&path, body.to_string()).await)
            }
            None => {
                let (body, _) = self.body(step, &resource).await?;
                let path = resource.collection(&step.id);
                ("Created", self.api.post(&path, body.to_string()).await)
            }
        };
        reply.map_err(|error| self.refusal(step, &error))?;
        note(format!(
            "{verb} {} from {}",
            step.id,
            step.object.file.display()
        ));

        if write.sets_status {
            let repairs =
                apply::overwrite_status(&self.api, &resource, &step.id, &step.object, self.repair);
            let repairs = repairs.await.map_err(|cause| {
                let cause = self.redactor.scrub_text(&cause);
                Failure::needs_person(format!("the status of {} is not written: {cause}", step.id))
                    .with_fix("correct the file's status, and run this again")
            })?;
            for repair in repairs {
                note(format!("Repaired {}: {repair}", step.id));
            }
        }
        Ok(())
    }

    fn refusal(&self, step: &Step, error: &ApiError) -> Failure {
        let id = &step.id;
        let message = crate::manifest::secrets::scrub(&error.to_string(), &step.object.value());
        let message = self.redactor.scrub_text(&message);
        match error.code() {
            Some(409) => Failure::failed(format!("{id} has changed since it was compared"))
                .with_fix("run this again, to see the new difference"),
            Some(400 | 404 | 422) => {
                let fix = if message.contains("immutable") {
                    "that field cannot change: delete the object, then run this again".into()
                } else {
                    format!("correct {}", step.object.place())
                };
                Failure::needs_person(format!("{id} is refused: {message}")).with_fix(fix)
            }
            _ => Failure::failed(format!(
                "{id}: the API at {}: {message}",
                self.api.address()
            ))
            .with_fix("run: pilotlight doctor"),
        }
    }
}

/// A path as typed, else the name of one of the run's manifests.
fn locate(state: &State, typed: &Path) -> Result<PathBuf, Failure> {
    if typed.is_dir() {
        let cause = format!("{} is a folder", typed.display());
        return Err(Failure::usage(cause).with_fix("give one file"));
    }
    if typed.exists() {
        return Ok(std::path::absolute(typed).unwrap_or_else(|_| typed.into()));
    }
    let mut targets = Targets::default();
    for file in Manifests::read(&state.settings.assets().manifest_roots()).files() {
        targets.add_file(&file.path);
    }
    let found = targets.resolve(&typed.to_string_lossy(), Path::new(""), "file")?;
    Ok(found.into())
}
