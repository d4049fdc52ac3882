//! Reads the manifests on another thread, since the control plane need not wait for them.

use std::rc::Rc;

use tokio::sync::SetOnce;
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};

use crate::doctor;
use crate::host::manifests::Manifests;
use crate::report::Reporter;
use crate::state::State;

/// Returns the manifests to come, and a flag that is set once they are read. What is wrong with
/// them is said then, whether or not anything awaits them yet.
pub fn start(
    state: State,
    reporter: &Reporter,
) -> (impl Future<Output = Manifests> + use<>, Rc<SetOnce<()>>) {
    let thread = spawn_blocking(move || {
        let manifests = Manifests::of_folder(&state.settings.assets().manifests());
        (doctor::in_manifests(&state, &manifests), manifests)
    });
    let are_read = Rc::new(SetOnce::new());
    let (flag, reporter) = (are_read.clone(), reporter.clone());
    let task = spawn_local(async move {
        let (findings, manifests) = joined(thread).await;
        super::warn(&reporter, findings);
        let _ = flag.set(());
        manifests
    });
    (joined(task), are_read)
}

/// No default may stand in for a task that has crashed: no manifests would mean nothing to wait for.
async fn joined<T>(task: JoinHandle<T>) -> T {
    (task.await).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
}
