//! `start`: takes the lock, drives the lifecycle, and answers `recover` meanwhile.

mod applier;
mod approving;
mod audit;
pub mod commands;
mod control_plane;
mod driver;
mod installer;
mod proving;
mod reading;
pub mod stages;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use crate::apply::{Controls, Past};
use crate::cause::{Cause, Failure, Severity};
use crate::config::Settings;
use crate::doctor::when_stalled;
use crate::host::files::FileError;
use crate::host::process;
use crate::lifecycle::{self, Action, Now, Observation};
use crate::report::{Kind, Notice, Records, Reporter};
use crate::state::control::{Listener, Request};
use crate::state::{Agent, Lock, LockError, Phase, Progress, State, StateDir, Store};
use crate::status::publish;
use crate::{kubeadm, text};

pub async fn start(mut settings: Settings, dir: &StateDir) -> Result<(), Failure> {
    settings.make_absolute();
    require_one_ending(&settings)?;
    let store = Store::open(dir, take_lock(dir).await?)?;
    settings.masters = settings
        .masters
        .or(masters_asked_before(&settings, &store.state()));
    let reporter = Reporter::new();
    if let Some(notice) = &store.set_aside {
        reporter.say(Kind::StateSetAside, notice);
    }
    if store.state().phase == Phase::Finished {
        // A crash may have come between the state and its marker. The hand-off stands regardless.
        let _ = store.update(|_| {});
        reporter.ready();
        publish::last_word_again(&settings, &store, &reporter).await;
        verdict(&store.state())?;
        reporter.say(Kind::HandedOff, "Already handed off; nothing to do");
        return Ok(());
    }

    let records = Records::start(&settings.logs_folder(), settings.parent_service.as_deref());
    let earlier = dir.progress();
    let controls = Rc::new(Controls::of_run(Past::of(
        dir.path(),
        &store.state(),
        &earlier,
    )));
    reporter.persist(dir.progress_file(), earlier, records);
    reporter.show_at_console(&settings);
    let result = reporter
        .supervise(run(&settings, &store, controls, &reporter))
        .await;
    publish::last_word(&settings, &store, &reporter, &result).await;
    result
}

fn require_one_ending(settings: &Settings) -> Result<(), Failure> {
    let endings = [
        (settings.keep_control_plane, "--keep-control-plane"),
        (settings.throwaway, "--throwaway"),
        (settings.tear_down_early, "--tear-down-early"),
    ];
    let chosen: Vec<&str> = endings
        .iter()
        .filter(|(is_set, _)| *is_set)
        .map(|(_, flag)| *flag)
        .collect();
    if chosen.len() < 2 {
        return Ok(());
    }
    let cause = format!("{} are different ways to end", chosen.join(" and "));
    Err(Failure::usage(cause).with_fix("give only one of them"))
}

/// Leaving the flag out must not hand a cluster of three to one master. An empty
/// `--required-pods` is a person's word that none is needed.
fn masters_asked_before(
    settings: &Settings,
    earlier: &State,
) -> Option<crate::config::values::Masters> {
    let mut pods = settings.required_pods.iter();
    let needs_none = pods.len() > 0 && pods.all(|flag| flag.0.is_empty());
    earlier.settings.masters.filter(|_| !needs_none)
}

/// The one place where the phase changes: asks the lifecycle, and stores its answer before the
/// caller can act on it.
fn advance(store: &Store, seen: Observation, now: Now) -> Result<Action, Failure> {
    let (before, shape) = (store.state().run(), store.state().shape());
    crate::trace::debug(|| format!("lifecycle: {seen:?} in {before:?}"));
    let (after, action) = lifecycle::next(before, shape, seen, now)?;
    crate::trace::debug(|| format!("lifecycle: next is {action:?}"));
    if after != before {
        store.update(|state| state.set_run(after))?;
    }
    Ok(action)
}

fn warn(reporter: &Reporter, findings: Vec<Cause>) {
    for cause in findings {
        if cause.severity <= Severity::Warning {
            reporter.emit(Notice::of(Kind::Finding, cause).event);
        }
    }
}

/// `recover` holds the lock for a moment when no agent does, which is worth waiting out.
async fn take_lock(dir: &StateDir) -> Result<Lock, Failure> {
    for _ in 0..20 {
        match dir.lock() {
            Ok(lock) => return Ok(lock),
            Err(LockError::Held) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(LockError::File(error)) => {
                return Err(Failure::failed(&error)
                    .with_fix(format!("{}, or pass --state-dir", error.fix())));
            }
        }
    }
    let holder = dir
        .read()
        .ok()
        .flatten()
        .map(|state| format!(" as process {}", state.agent.pid));
    let cause = format!(
        "pilotlight is already running{} and holds the lock in {}",
        holder.unwrap_or_default(),
        dir.path().display()
    );
    Err(Failure::failed(cause).with_fix("to see where it stands, run: pilotlight status"))
}

async fn run(
    settings: &Settings,
    store: &Store,
    controls: Rc<Controls>,
    reporter: &Reporter,
) -> Result<(), Failure> {
    let earlier = store.state().history.last().map(|start| start.phase);
    if let Some(phase) = earlier {
        reporter.say(
            Kind::Resumed,
            format!("Resuming a run that reached phase {}", phase.name()),
        );
    }
    let new_id = new_run_id()?;
    store.update(|state| {
        state.run_id.get_or_insert(new_id);
        state.settings = settings.clone();
        state.agent = Agent {
            pid: std::process::id(),
            unit: process::own_unit(),
            command: process::own_command(),
        };
        state.set_run(state.run());
    })?;
    store.set_owes_last_word(settings.publish)?;
    let folder = store.dir.path();
    let listener = Listener::bind(&folder).map_err(FileError::on("listen in", &folder))?;
    controls.set_skipped(store.state().skipped.clone());

    tokio::select! {
        result = driver::drive(settings, store, controls.clone(), reporter) => result?,
        result = serve_requests(&listener, store, &controls, reporter) => result?,
        Err(failure) = keep_cluster(store, &controls) => return Err(failure),
        never = when_stalled::keep(store, reporter) => match never {},
        never = kubeadm::follow(settings, store, reporter) => match never {},
        never = kubeadm::answer_after_kubeadm(settings, &store.dir, reporter) => match never {},
        never = publish::keep_published(settings, store, reporter) => match never {},
    }
    if store.state().abandoned.is_none() {
        reporter.update(Progress::close_causes);
    }
    reporter.enter(Phase::Finished);
    verdict(&store.state())?;
    let how = if store.state().abandoned.is_some() {
        " on request, without the gates,"
    } else {
        ""
    };
    reporter.say(
        Kind::HandedOff,
        format!(
            "Handed off{how} after {}",
            crate::duration::show(reporter.elapsed())
        ),
    );
    Ok(())
}

fn new_run_id() -> Result<String, Failure> {
    let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    let random = random.map_err(|_| Failure::failed("the kernel gives no random numbers"))?;
    Ok(text::hex(&random.expose()))
}

/// Stores the UID of each cluster that the engine begins to write to.
async fn keep_cluster(store: &Store, controls: &Controls) -> Result<Infallible, Failure> {
    loop {
        controls.identified().await;
        store.update(|state| state.cluster = controls.cluster())?;
    }
}

/// Answers `recover`, and returns when one of its actions has ended this run.
async fn serve_requests(
    listener: &Listener,
    store: &Store,
    controls: &Controls,
    reporter: &Reporter,
) -> Result<(), Failure> {
    loop {
        let mut was_removing = false;
        let answered = listener.answer(|request| {
            was_removing = store.state().plane().is_removing();
            // The engine also knows of an object that exists, but whose status was refused.
            let request = match request {
                Request::Teardown { missing } => Request::Teardown {
                    missing: missing.max(controls.rejected()),
                },
                other => other,
            };
            let done = commands::perform(store, &request)?;
            reporter.say(Kind::Recovery, format!("{done}, on request"));
            controls.set_skipped(store.state().skipped.clone());
            if request == Request::Retry {
                controls.retry();
            }
            Ok(done)
        });
        if answered.await.is_err() {
            // If accepting itself fails, it would do so again at once.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        if store.state().phase == Phase::Finished {
            return Ok(());
        }
        if was_removing && !store.state().plane().is_removing() {
            return Err(Failure::failed(
                "the control plane was lit again, so the run must start over",
            ));
        }
    }
}

/// A run that was torn down with objects missing is over, but is no success.
fn verdict(state: &State) -> Result<(), Failure> {
    match state.abandoned {
        Some(missing @ 1..) => {
            let cause = format!(
                "the control plane was torn down on request with {} missing",
                text::count(missing, "object")
            );
            Err(Failure::needs_person(cause).with_fix(
                "use pilotlight apply for the rest, or: pilotlight recover restart --force",
            ))
        }
        _ => Ok(()),
    }
}
