//! Runs every probe side by side, then reports causes before their effects.

use std::path::Path;

use http::Uri;

use super::agent::RunFacts;
use super::api::{self, Health};
use super::blocked::{self, MissingKinds};
use super::cluster::Survey;
use super::host::{self, Services};
use super::{DEADLINE, installed, names, preflight, registries};
use crate::checks::static_pods::StaticPods;
use crate::checks::{images, kubeconfig, manifests, tls};
use crate::cluster::kubeconfig::Kubeconfig;
use crate::diagnosis::{BlockedAs, Cause, Report, Severity};
use crate::host::manifests::Manifests;
use crate::host::probes;
use crate::manifest::ManifestFile;
use crate::plan::Plan;
use crate::state::{Phase, StateDir};
use crate::text::shell_word;

const CLUSTER_SUBJECTS: &str = "webhooks, CSRs, masters, APIServices and kinds";
const DATA_FOLDERS: [&str; 3] = ["/var/lib/etcd", "/var/lib/containers", "/var/lib/kubelet"];

/// Errors that are enough to keep the API server from answering.
const SILENCE_THE_API: [&str; 11] = [
    "disk-full",
    "runtime-down",
    "kubelet-down",
    "static-pod-missing",
    "static-pod-damaged",
    "static-pod-unreadable",
    "secret-missing",
    "secret-damaged",
    "certificate-expired",
    "certificate-not-yet-valid",
    "key-mismatch",
];

/// `asset_dir` stands in for the one that the state records.
pub async fn examine(dir: &StateDir, asset_dir: Option<&Path>) -> Report {
    let run = RunFacts::read(dir, asset_dir);
    let settings = &run.state.settings;
    let mut report = Report::default();
    let state_folder = dir.path();
    let mut folders = vec![
        &*state_folder,
        &settings.pod_manifest_path,
        &settings.secrets_dir,
    ];
    folders.extend(DATA_FOLDERS.map(Path::new));
    report.checked("disk space", host::disks(&folders));
    report.add(run.no_state.clone());

    match assets_out_of_reach(&run) {
        None => examine_with_assets(&run, &mut report).await,
        Some(finding) => {
            report.add([finding]);
            examine_without_assets(&run, &mut report).await;
        }
    }
    if run.no_state.is_none() {
        report.checked("agent", Vec::from_iter(run.ending()));
    }
    if run.is_finished() && !report.has("run-abandoned") {
        report.add([Cause::note("finished", "the bootstrap has finished")]);
    }
    report
}

fn assets_out_of_reach(run: &RunFacts) -> Option<Cause> {
    let settings = &run.state.settings;
    let unchecked = |id| Cause::unchecked(id, "the assets, the API and the cluster");
    if settings.asset_dir.as_os_str().is_empty() {
        let finding = unchecked("assets-unchecked").because("no asset folder is known");
        return Some(finding.with_fix("run: pilotlight doctor --asset-dir DIR"));
    }
    let kubeconfig = settings.assets().local_kubeconfig();
    if probes::is_forbidden(&kubeconfig) {
        let cause = format!("this user may not read {}", kubeconfig.display());
        return Some(
            unchecked("needs-root")
                .because(cause)
                .with_fix("run: sudo pilotlight doctor"),
        );
    }
    let missing = preflight::missing_folder(&settings.asset_dir)?;
    if run.is_finished() {
        return Some(unchecked("assets-unchecked").with_evidence(missing.evidence));
    }
    Some(missing)
}

async fn examine_without_assets(run: &RunFacts, report: &mut Report) {
    if run.state.extinguished {
        return;
    }
    add_services(&Services::probe().await, Severity::Warning, report);
    if run.no_state.is_some() {
        report.add(host::foreign_listener(&Uri::from_static(
            "https://localhost:6443",
        )));
    }
    report.add(run.progress.blocked.iter().map(blocked::finding));
    report.add(run.closed_gates(false));
}

async fn examine_with_assets(run: &RunFacts, report: &mut Report) {
    let (state, settings) = (&run.state, &run.state.settings);
    let mut pods = StaticPods::default();
    if !state.extinguished {
        pods = StaticPods::read(&settings.assets().static_pods());
    }
    let mut files = Manifests::default();
    if !run.is_finished() {
        files = Manifests::read(&settings.assets().manifest_roots());
    }
    let is_skipped = |file: &ManifestFile| state.skipped.contains(&*file.path.to_string_lossy());
    let files: Vec<&ManifestFile> = files.files().filter(|file| !is_skipped(file)).collect();
    let mut plan = Plan::of(files.iter().copied());
    plan.steps
        .retain(|step| !state.skipped.contains(&step.id.qualified()));

    let (services, names, images, live) = tokio::join!(
        Services::probe(),
        names::check(settings),
        registries::ask_registries(&pods.pods, &settings.images),
        Live::probe(run, &plan),
    );

    report.checked(
        "kubeconfig",
        kubeconfig::check(settings, state.extinguished),
    );
    if !state.extinguished {
        report.checked("certificates", tls::check(settings, &pods));
        report.checked(
            "static pods",
            [pods.check(), pods.shadows(settings)].concat(),
        );
    }
    // While the API answers, the pods that these two started are still doing their job.
    let is_down = live.as_ref().is_ok_and(|live| !live.answers());
    if !pods.pods.is_empty() {
        add_services(&services, Severity::error_if(is_down), report);
    }
    let optional = [
        (
            "installed files",
            installed::check(settings, state, &report.findings),
        ),
        ("DNS", names),
        ("images", images),
    ];
    for (subject, findings) in optional {
        findings
            .into_iter()
            .for_each(|found| report.checked(subject, found));
    }

    let missing_kinds = match live {
        Ok(live) => live.add_to(run, report),
        Err(finding) => {
            if report.fine.contains(&"kubeconfig") {
                report.fine.retain(|subject| *subject != "kubeconfig");
                report.add([finding]);
            }
            let unchecked = Cause::unchecked("cluster-unchecked", "the API and the cluster");
            report.add([unchecked.because("there is no usable kubeconfig")]);
            None
        }
    };
    if !run.is_finished() {
        add_manifests(run, &files, &plan, missing_kinds.as_ref(), report);
    }
    if missing_kinds.is_some() && !run.is_finished() {
        let is_explained = report.has("master-not-ready") || report.has("csr-pending");
        report.add(run.closed_gates(is_explained));
    }
}

fn add_services(services: &Services, severity: Severity, report: &mut Report) {
    report.checked(
        "container runtime",
        Vec::from_iter(services.runtime(severity)),
    );
    if !(report.has("runtime-down") && services.kubelet_is_restarting()) {
        report.checked("kubelet", Vec::from_iter(services.kubelet(severity)));
    }
}

/// `missing_kinds` is `None` if the API does not answer, and then all waiting is a symptom.
fn add_manifests(
    run: &RunFacts,
    files: &[&ManifestFile],
    plan: &Plan,
    missing_kinds: Option<&MissingKinds>,
    report: &mut Report,
) {
    let mut findings = images::bad_references(plan.steps.iter().map(|step| &*step.object));
    // Once the agent has read the files, it knows all this and what the server said besides.
    if run.progress.objects.total == 0 {
        findings.extend(manifests::broken(files.iter().copied(), plan));
        findings.extend(manifests::against_schemas(plan, run.state.settings.apply.repair).1);
    }
    findings.extend(
        missing_kinds
            .into_iter()
            .flat_map(|kinds| kinds.findings(run.has_waited_long())),
    );
    for blocked in &run.progress.blocked {
        let headline = blocked.headline();
        let is_quoted = |finding: &Cause| finding.evidence.contains(&headline);
        let is_explained = missing_kinds.is_none_or(|kinds| kinds.explains(blocked))
            || report.findings.iter().any(is_quoted);
        if blocked.outcome == BlockedAs::Rejected || !is_explained {
            findings.push(blocked::finding(blocked));
        }
    }
    if run.progress.blocked.is_empty() {
        report.checked("manifests", findings);
    } else {
        report.add(findings);
    }
}

/// What the API said.
struct Live<'a> {
    host: String,
    health: Health,
    proxy: Option<Cause>,
    survey: [(&'static str, Vec<Cause>); 4],
    missing_kinds: MissingKinds<'a>,
}

impl<'a> Live<'a> {
    async fn probe(run: &RunFacts, plan: &'a Plan) -> Result<Self, Cause> {
        let (state, assets) = (&run.state, run.state.settings.assets());
        let path = if state.extinguished {
            assets.cluster_kubeconfig()
        } else {
            assets.local_kubeconfig()
        };
        let connected = Kubeconfig::load(&path)
            .and_then(|kubeconfig| Ok((kubeconfig.connect(DEADLINE)?, kubeconfig)));
        let (api, kubeconfig) =
            connected.map_err(|error| kubeconfig::unusable(&path, &error.cause))?;
        let is_openshift = assets.manifests().join("cluster-config.yaml").exists();
        let survey = Survey {
            api: &api,
            progress: &run.progress,
            kubeconfig_flag: format!("--kubeconfig {}", shell_word(path.display())),
            client: if is_openshift { "oc" } else { "kubectl" },
            approver_runs: run.is_alive && state.settings.approve_csrs,
            awaits_masters: state.phase < Phase::HandingOff,
        };
        let (health, survey, missing_kinds) = tokio::join!(
            api::health(&api, &kubeconfig),
            survey.run(),
            MissingKinds::find(&api, plan, &run.progress),
        );
        let cluster_kubeconfig = Kubeconfig::load(&assets.cluster_kubeconfig()).ok();
        let proxy = api::proxy_in_the_way(&kubeconfig)
            .or_else(|| api::proxy_in_the_way(&cluster_kubeconfig?));
        Ok(Self {
            host: api.host().into(),
            health,
            proxy,
            survey,
            missing_kinds,
        })
    }

    fn answers(&self) -> bool {
        !matches!(self.health, Health::Unusable(_))
    }

    /// Gives the missing kinds back if the API answers.
    fn add_to(self, run: &RunFacts, report: &mut Report) -> Option<MissingKinds<'a>> {
        let answers = self.answers();
        match self.health {
            Health::Ready => {
                report.checked("API", Vec::new());
                report.add(run.obstacle(&self.host));
            }
            Health::Unready(finding) => report.add([finding]),
            Health::Unusable(finding) => {
                let unchecked = Cause::unchecked("cluster-unchecked", CLUSTER_SUBJECTS);
                if is_symptom(&finding, &self.host, run, report) {
                    let cause = format!("{} ({})", finding.summary, finding.evidence.join("; "));
                    report.add([unchecked.because(cause)]);
                } else {
                    report.add([finding, unchecked.because("the API cannot be used")]);
                }
            }
        }
        if !report.has("proxy-in-the-way") {
            report.add(self.proxy);
        }
        if !answers {
            return None;
        }
        for (subject, findings) in self.survey {
            report.checked(subject, findings);
        }
        Some(self.missing_kinds)
    }
}

/// Whether a failure to reach the API at `host` follows from what the report already holds.
fn is_symptom(failure: &Cause, host: &str, run: &RunFacts, report: &Report) -> bool {
    let is_lost_name = |found: &Cause| {
        found.id == "name-unresolved" && found.summary.split(' ').next() == Some(host)
    };
    let is_cause = |found: &Cause| match &*failure.id {
        "api-down" => SILENCE_THE_API.contains(&&*found.id) || is_lost_name(found),
        "api-untrusted" | "kubeconfig-refused" => found.id.starts_with("certificate-"),
        _ => false,
    };
    // Before lighting and after teardown, nothing is meant to answer on this host.
    let is_expected =
        failure.id == "api-down" && !run.is_lit() && crate::host::proxy::is_loopback(host);
    is_expected
        || report
            .findings
            .iter()
            .any(|found| found.is_error() && is_cause(found))
}
