//! What `check` says of a folder before any machine is booted: findings, plan and repairs.

use std::fmt;
use std::path::Path;

use serde_json::{Value, json};

use super::static_pods::StaticPods;
use super::{images, kubeconfig, manifests, tls};
use crate::config::{DEFAULT_SECRETS_DIR, Settings};
use crate::diagnosis::{Cause, Report};
use crate::host::manifests::Manifests;
use crate::plan::{Plan, Stage, Step};
use crate::repair::Mode;
use crate::report::screen::hanging;
use crate::state::progress::RepairRecord;
use crate::text;

#[derive(Default)]
pub struct Preview {
    pub report: Report,
    plan: Plan,
    repairs: Vec<RepairRecord>,
}

impl Preview {
    /// `path` is an asset folder, a folder of manifests, or one file.
    pub fn of(path: &Path, mode: Mode) -> Self {
        let mut preview = Self::default();
        if let Err(error) = path.metadata() {
            let finding = Cause::error("assets-missing", "there is nothing to check")
                .because(format!("{}: {}", path.display(), text::root_cause(&error)))
                .with_fix("give an asset folder, a folder of manifests, or a file");
            preview.report.add([finding.stopping_if(true)]);
        } else if is_asset_folder(path) {
            let settings = Settings {
                asset_dir: path.into(),
                secrets_dir: DEFAULT_SECRETS_DIR.into(),
                ..Settings::default()
            };
            preview.check_assets(&settings);
            let manifests = Manifests::read(&settings.assets().manifest_roots());
            preview.check_manifests(&manifests, mode);
        } else {
            preview.check_manifests(&Manifests::read(&[path.into()]), mode);
            if preview.plan.steps.is_empty() && preview.report.verdict().is_ok() {
                let summary = format!("{} holds no manifests", path.display());
                preview.report.fine.clear();
                preview
                    .report
                    .add([Cause::warning("no-manifests", summary)]);
            }
        }
        preview
    }

    fn check_assets(&mut self, settings: &Settings) {
        let pods = StaticPods::read(&settings.assets().static_pods());
        let report = &mut self.report;
        report.checked("kubeconfig", kubeconfig::check(settings, false));
        report.checked("certificates", tls::check(settings, &pods));
        report.checked("static pods", [pods.check(), pods.twins()].concat());
    }

    fn check_manifests(&mut self, files: &Manifests, mode: Mode) {
        self.plan = Plan::of(files.files());
        let (repairs, refused) = manifests::against_schemas(&self.plan, mode);
        self.repairs = repairs;

        let mut findings = manifests::broken(files.files(), &self.plan);
        findings.extend(refused);
        let objects = self.plan.steps.iter().map(|step| &*step.object);
        findings.extend(images::bad_references(objects));
        findings.extend(manifests::duplicates(&self.plan));
        findings.extend(manifests::undefined(&self.plan));
        if !files.ignored.is_empty() {
            let paths = files.ignored.iter().map(|path| path.display().to_string());
            let summary = "files that are not manifests are ignored";
            findings.push(Cause::note("file-ignored", summary).with_evidence(paths));
        }
        self.report.checked("manifests", findings);
    }

    pub fn json(&self) -> Value {
        let step = |step: &Step| {
            json!({
                "wave": step.wave,
                "stage": step.stage,
                "object": step.id.to_string(),
                "file": step.object.file.to_string_lossy(),
                "line": step.object.line,
            })
        };
        json!({
            "findings": self.report.findings,
            "fine": self.report.fine,
            "plan": self.plan.steps.iter().map(step).collect::<Value>(),
            "repairs": self.repairs,
        })
    }

    fn write_plan(&self, f: &mut fmt::Formatter<'_>, in_full: bool) -> fmt::Result {
        let waves = || self.plan.steps.chunk_by(|a, b| a.wave == b.wave);
        let objects = text::count(self.plan.steps.len(), "object");
        writeln!(
            f,
            "Plan: {objects} in {}",
            text::count(waves().count(), "wave")
        )?;
        for (wave, number) in waves().zip(1..) {
            let label = format!("{number:>4}. ");
            if !in_full {
                f.write_str(&hanging(&label, &wave_summary(wave)))?;
                continue;
            }
            for step in wave {
                writeln!(f, "{label}{}", text::one_line(&step.id.to_string()))?;
            }
        }
        writeln!(f)
    }
}

/// The findings come last, where the eye is. `{:#}` lists every object of the plan.
impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.plan.steps.is_empty() {
            self.write_plan(f, f.alternate())?;
        }
        if !self.repairs.is_empty() {
            writeln!(f, "Repairs to come:")?;
            for RepairRecord { object, repair } in &self.repairs {
                f.write_str(&hanging("  - ", &format!("{object}: {repair}")))?;
            }
            writeln!(f)?;
        }
        self.report.fmt(f)
    }
}

fn wave_summary(wave: &[Step]) -> String {
    let [first, others @ ..] = wave else {
        return String::new();
    };
    if others.is_empty() {
        return first.id.to_string();
    }
    let what = match first.stage {
        Stage::Foundations => "namespaces and CRDs".into(),
        Stage::Admission => "webhooks and policy bindings".into(),
        Stage::Files => {
            let file = first.object.file.file_name().unwrap_or_default();
            format!("objects, first {}", file.display())
        }
    };
    format!("{} {what}", wave.len())
}

/// A folder of manifests may well have a subfolder called auth or tls, so one name is not enough.
fn is_asset_folder(path: &Path) -> bool {
    let has = |name: &str| path.join(name).symlink_metadata().is_ok();
    let telling = [
        "bootstrap-manifests",
        "auth/kubeconfig",
        "auth/kubeconfig-loopback",
    ];
    telling.into_iter().any(has) || (has("manifests") && (has("auth") || has("tls")))
}
