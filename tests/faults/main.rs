//! A seeded fault campaign on real servers.
//!
//! Each seed is one bootstrap under one main fault, often with a second on top. A seed fixes the
//! faults and their order, but not the scheduler, so a failure may need several tries to show again.
//!
//!     SEEDS=0..200 cargo test --test faults -- --nocapture

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod clock;
mod disk;
mod network;
mod observer;
mod plan;
mod temptation;
mod trial;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use lab::Cluster;
use plan::{FAULTS, Plan};

/// By default one seed for each fault but the last, which needs libfaketime.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else {
        return 0..FAULTS.len() as u64 - 1;
    };
    let bounds = text
        .split_once("..")
        .and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    bounds
        .filter(|seeds| !seeds.is_empty())
        .expect("SEEDS must look like 0..200")
}

#[test]
fn no_fault_breaks_an_invariant() {
    let seeds = seeds();
    // The proxy holds on to each abandoned watch for some seconds.
    lab::process::allow_many_files();
    let cluster = Cluster::start();
    let undisturbed = trial::run(&cluster, &Plan::undisturbed()).stored;
    world::assert_as_designed(&undisturbed);

    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let plan = Plan::for_seed(seed);
        let started = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let outcome = trial::run(&cluster, &plan);
            assert_eq!(
                outcome.stored, undisturbed,
                "the objects differ from an undisturbed run's"
            );
            outcome
        }));
        let seconds = started.elapsed().as_secs_f64();
        match outcome {
            Ok(outcome) => println!(
                "seed {seed}: ok in {seconds:.1} s, {} starts, {plan}",
                outcome.starts
            ),
            Err(_) => {
                println!("seed {seed}: FAILED in {seconds:.1} s, {plan}");
                failed.push(seed);
            }
        }
    }
    assert!(
        failed.is_empty(),
        "of the seeds {seeds:?}, these failed: {failed:?}"
    );
}
