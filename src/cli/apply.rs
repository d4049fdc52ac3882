use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, TypedValueParser};
use serde_json::json;

use super::input;
use super::output::{self, Output};
use crate::api::{Api, ClusterFlags};
use crate::apply::dry_run::DryRun;
use crate::apply::{Engine, OnRejection};
use crate::cause::Failure;
use crate::config::ApplySettings;
use crate::duration;
use crate::host::manifests::Manifests;
use crate::report::Reporter;
use crate::schema::Form;

const EXAMPLES: &str = "\
Examples:
  pilotlight apply manifests/
  pilotlight apply --kubeconfig auth/kubeconfig --timeout 2m crds/ extra.yaml
  kustomize build . | pilotlight apply - -n shop --dry-run

Without --kubeconfig, the files in $KUBECONFIG are used, else ~/.kube/config.
An object that exists is never overwritten. Helm's hooks run as in `helm install`.";

/// Create the objects in manifest files, in order
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders to read with all that is below them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// The namespace of objects that name none [default: default]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,

    /// Store nothing, and report all that the server would refuse
    #[arg(long, value_name = "MODE", value_parser = dry_run, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, hide_default_value = true)]
    #[arg(default_value = "none", default_missing_value = "server")]
    dry_run: bool,

    /// Limit for the whole run; 0 is none
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "30m")]
    timeout: Duration,

    #[command(flatten)]
    settings: ApplySettings,
    #[command(flatten)]
    output: Output,
}

fn namespace(name: &str) -> Result<String, &'static str> {
    if Form::DnsLabel.allows(name) {
        Ok(name.into())
    } else {
        Err("a namespace has 1 to 63 lower-case letters, digits and inner hyphens")
    }
}

/// kubectl's words, and those of any other switch.
fn dry_run(mode: &str) -> Result<bool, &'static str> {
    match mode {
        "server" => Ok(true),
        "none" => Ok(false),
        "client" => Err("to judge manifests without a server, run: pilotlight check PATH"),
        other => BoolishValueParser::new()
            .parse_ref(&clap::Command::default(), None, other.as_ref())
            .map_err(|_| "give server or none"),
    }
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let kubeconfig = args.cluster.load()?;
    // Before a credential plugin runs, which would read from the same pipe.
    let manifests = read(&args)?;
    let api = kubeconfig.connect(args.settings.request_timeout)?;
    if args.dry_run {
        judge(&args, &manifests, &api).await
    } else {
        store(&args, manifests, &api).await
    }
}

fn read(args: &Args) -> Result<Manifests, Failure> {
    let manifests = input::manifests(&args.paths)?;
    Ok(match &args.namespace {
        Some(namespace) => manifests.in_namespace(namespace),
        None => manifests,
    })
}

async fn judge(args: &Args, manifests: &Manifests, api: &Api) -> Result<(), Failure> {
    let work = DryRun::of(manifests, &args.settings, api);
    let found = duration::within(args.timeout, "the server's judgement", work).await??;
    if args.output.is_json() {
        output::json(json!({
            "dry_run": true,
            "complete": found.is_complete(),
            "objects": found.objects,
            "findings": found.report.findings,
            "repairs": found.repairs,
        }))?;
    } else {
        let (report, objects) = (&found.report, &found.objects);
        output::print(format!("{report}Dry run of {objects}.\n"))?;
    }
    found.verdict()
}

async fn store(args: &Args, manifests: Manifests, api: &Api) -> Result<(), Failure> {
    let reporter = Reporter::new();
    let work = async {
        reporter.ready();
        let mut engine = Engine::new(
            std::future::ready(manifests),
            &args.settings,
            OnRejection::GiveUp,
            Default::default(),
            &reporter,
        );
        duration::within(args.timeout, "the manifests", engine.run(api)).await?
    };
    let result = reporter.supervise(work).await;

    if args.output.is_json() {
        let progress = reporter.progress();
        output::json(json!({
            "complete": result.is_ok(),
            "objects": progress.objects,
            "blocked": Vec::from_iter(progress.blocked()),
            "repairs": progress.repairs,
        }))?;
    }
    result
}
