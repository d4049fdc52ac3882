//! What `recover` can change. A running agent does it on request; without one, `recover` does.

use super::control_plane::{Edits, InstallPlan, Teardown};
use crate::failure::Failure;
use crate::host::manifests::Manifests;
use crate::state::control::{Request, Response};
use crate::state::{Phase, State, Store};
use crate::text;

/// What `perform` would do, a line each, or why it would refuse.
pub fn preview(state: &State, request: &Request) -> Result<Vec<String>, String> {
    let needs_settings = matches!(request, Request::Restart { .. } | Request::Teardown);
    if needs_settings && state.settings.asset_dir.as_os_str().is_empty() {
        return Err(
            "the state does not say where the assets are; run pilotlight start first".into(),
        );
    }
    let lines = match request {
        Request::Retry => vec!["try everything again now".into()],
        Request::Skip { targets } => {
            let new = targets
                .iter()
                .filter(|target| !state.skipped.contains(*target));
            new.map(|target| format!("skip {target}")).collect()
        }
        Request::Unskip { targets } => {
            let known = targets
                .iter()
                .filter(|target| state.skipped.contains(*target));
            known
                .map(|target| format!("stop skipping {target}"))
                .collect()
        }
        Request::Restart { force: false } if state.extinguished => {
            let refusal = "the temporary control plane was torn down, and a second one could \
                harm the running cluster; to light it all the same, add --force";
            return Err(refusal.into());
        }
        Request::Restart { .. } => {
            let plan = InstallPlan::plan(state, Edits::Overwrite).map_err(explain)?;
            let reopen = state
                .extinguished
                .then(|| "take back the hand-off".to_string());
            reopen
                .into_iter()
                .chain(
                    plan.paths()
                        .map(|path| format!("restore {}", path.display())),
                )
                .collect()
        }
        Request::Teardown if state.phase == Phase::Finished => Vec::new(),
        Request::Teardown => {
            let teardown = Teardown::plan(state);
            let removals = teardown
                .ours
                .iter()
                .map(|path| format!("remove {}", path.display()));
            removals
                .chain(["end the run, whether or not the gates hold".into()])
                .collect()
        }
    };
    Ok(lines)
}

pub fn perform(store: &Store, request: &Request) -> Response {
    if preview(&store.state(), request)?.is_empty() {
        return Ok("Nothing to do".into());
    }
    change(store, request).map_err(explain)
}

fn change(store: &Store, request: &Request) -> Result<String, Failure> {
    Ok(match request {
        Request::Retry => {
            // This mends a state file that was damaged under a running agent.
            store.update(|_| {})?;
            "Trying everything again".into()
        }
        Request::Skip { targets } => {
            store.update(|state| state.skipped.extend(targets.iter().cloned()))?;
            format!("Skipping {}", text::some_of(targets, 5))
        }
        Request::Unskip { targets } => {
            store.update(|state| state.skipped.retain(|target| !targets.contains(target)))?;
            format!("No longer skipping {}", text::some_of(targets, 5))
        }
        Request::Restart { .. } => {
            let plan = InstallPlan::plan(&store.state(), Edits::Overwrite)?;
            if store.state().extinguished {
                store.update(|state| {
                    (state.extinguished, state.abandoned, state.phase) =
                        (false, None, Phase::Lighting);
                    state.history.clear();
                    state.advance(Phase::Lighting);
                })?;
            }
            plan.carry_out(store)?;
            format!(
                "Restored {} of the temporary control plane",
                text::count(plan.paths().count(), "file")
            )
        }
        Request::Teardown => {
            let missing = missing_objects(store);
            store.update(|state| {
                (state.extinguished, state.abandoned) = (true, Some(missing));
                state.advance(Phase::TearingDown);
            })?;
            let teardown = Teardown::plan(&store.state());
            teardown.carry_out(store)?;
            store.update(|state| state.advance(Phase::Finished))?;
            format!(
                "Tore down the temporary control plane, with {} missing",
                text::count(missing, "object")
            )
        }
    })
}

fn missing_objects(store: &Store) -> usize {
    let counts = store.dir.progress().objects;
    if counts.total > 0 {
        return counts.missing();
    }
    // The engine never ran, so everything is.
    let manifests = Manifests::read(&store.state().settings.assets().manifest_roots());
    manifests
        .files()
        .map(|file| file.objects.len() + usize::from(file.problem.is_some()))
        .sum()
}

fn explain(failure: Failure) -> String {
    match &failure.fix {
        Some(fix) => format!("{failure}; {fix}"),
        None => failure.cause,
    }
}
