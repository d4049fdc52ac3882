use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::output::{self, Output};
use crate::apply::{Engine, OnRejection};
use crate::cluster::ClusterFlags;
use crate::config::ApplySettings;
use crate::duration;
use crate::failure::Failure;
use crate::host::manifests::Manifests;
use crate::report::Reporter;

const EXAMPLES: &str = "\
Examples:
  pilotlight apply manifests/
  pilotlight apply --kubeconfig auth/kubeconfig --timeout 2m crds/ extra.yaml

It only creates: an object that exists is never overwritten.";

/// Create the objects in manifest files, in order
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, or folders to read with all that is below them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// Limit for the whole run; 0 is none
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "30m")]
    timeout: Duration,

    #[command(flatten)]
    settings: ApplySettings,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let api = args.cluster.connect(args.settings.request_timeout)?;
    let reporter = Reporter::new();
    let work = async {
        let manifests = Manifests::read(&args.paths);
        reporter.ready();
        let mut engine = Engine::new(
            manifests,
            &args.settings,
            OnRejection::GiveUp,
            Default::default(),
            &reporter,
        );
        duration::within(args.timeout, "the manifests", engine.run(&api)).await?
    };
    let result = reporter.supervise(work).await;

    if args.output.is_json() {
        let progress = reporter.progress();
        output::json(json!({
            "complete": result.is_ok(),
            "objects": progress.objects,
            "blocked": progress.blocked,
            "repairs": progress.repairs,
        }))?;
    }
    result
}
