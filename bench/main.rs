//! The benchmark. docs/development/performance.md holds its figures.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod chart;
mod contenders;
mod floor;
mod growth;
mod measure;
mod report;
mod throttled;
mod waiting;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use contenders::Contender;
use growth::DIMENSIONS;
use report::{Figures, Row};
use workloads::Workload;

const USAGE: &str = "\
usage: bench PATH-TO-BINARY

Prints Markdown tables of medians. It starts its own etcd and kube-apiserver.

  WORKLOADS=...   some of openshift-like,1000,10000,corpus,waiting,throttled, and of the ways to
                  grow: waits,chain,rejections,repairs,kinds,findings,gather,hosts,manifests
  RUNS=N          runs of each; by default 25 of 1000, 5 of 10000, 3 of openshift-like and corpus,
                  and 1 of the rest
  CONTENDERS=...  some of floor,pilotlight,kubectl,peer; on 1000 and 10000 by default only the first two
  CORPUS=DIR      a folder of manifests: the workload `corpus`
  PEER=FILE       a binary with the flags of cluster-bootstrap: the contender `peer`.
                  It needs port 6443 free, and the folder /etc/kubernetes to mount over.
  LIMIT=600       seconds after which a contender is stopped, and not run again on that workload
  CHART=FILE      also write the wall times as an SVG chart";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [flag, command @ ..] if flag == measure::FLAG => measure::run_and_report(command),
        [binary] if Path::new(binary).is_file() => {
            benchmark(Path::new(binary));
            ExitCode::SUCCESS
        }
        _ => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn benchmark(binary: &Path) {
    let limit = Duration::from_secs(number("LIMIT", 600) as u64);
    let (corpus, peer) = (
        setting("CORPUS").map(PathBuf::from),
        setting("PEER").map(PathBuf::from),
    );
    let mut workloads = vec!["openshift-like", "1000", "10000", "waiting", "throttled"];
    workloads.extend(DIMENSIONS.iter().map(|dimension| dimension.name));
    workloads.extend(corpus.as_ref().map(|_| "corpus"));
    let workloads = chosen("WORKLOADS", workloads, |name| name);
    let mut contenders = vec![
        Contender::Floor,
        Contender::Pilotlight(binary.into()),
        Contender::Kubectl,
    ];
    contenders.extend(peer.map(Contender::Peer));
    let contenders = chosen("CONTENDERS", contenders, |contender| contender.name());
    // The others take minutes over many objects.
    let quick = match setting("CONTENDERS") {
        Some(_) => &contenders[..],
        None => &contenders[..2],
    };

    let mut figures = Figures::default();
    let (runs, runs_of_short) = (number("RUNS", 1), number("RUNS", 3));
    for name in workloads {
        if let Some(dimension) = DIMENSIONS.iter().find(|dimension| dimension.name == name) {
            figures.growth.push(dimension.measure(binary, runs, limit));
            continue;
        }
        let (workload, contenders, runs) = match name {
            "waiting" => {
                figures.waits = (0..runs).map(|_| waiting::observe(binary)).collect();
                continue;
            }
            "throttled" => {
                figures.throttled = throttled::race(binary, runs, limit);
                continue;
            }
            "openshift-like" => (Workload::openshift_like(), &contenders[..], runs_of_short),
            "corpus" => (
                Workload::corpus(corpus.as_ref().unwrap()),
                &contenders[..],
                runs_of_short,
            ),
            // Their target is closer to the floor than two runs are to each other.
            "1000" => (Workload::config_maps(1000), quick, number("RUNS", 25)),
            _ => (Workload::config_maps(10_000), quick, number("RUNS", 5)),
        };
        figures
            .rows
            .extend(race(&workload, contenders, runs, limit));
    }

    print!("{}", figures.tables(binary));
    if let Some(path) = setting("CHART") {
        fs::write(path, chart::draw(&figures.rows)).expect("the chart is written");
    }
}

/// The contenders take turns, so that a change in the machine's load meets them all.
fn race(workload: &Workload, contenders: &[Contender], runs: usize, limit: Duration) -> Vec<Row> {
    let mut rows: Vec<_> = contenders
        .iter()
        .map(|contender| Row::new(workload, contender.name()))
        .collect();
    for run in 0..runs {
        for turn in 0..contenders.len() {
            let index = (run + turn) % contenders.len();
            let row = &mut rows[index];
            if row.stopped_after.is_some() {
                continue;
            }
            eprintln!(
                "{}: {}, run {} of {runs}",
                row.workload,
                row.contender,
                run + 1
            );
            match contenders[index].run(workload, limit) {
                Some(sample) => row.samples.push(sample),
                None => row.stopped_after = Some(limit),
            }
        }
    }
    rows
}

fn setting(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn number(variable: &str, default: usize) -> usize {
    let number = setting(variable).map_or(Some(default), |text| text.parse().ok());
    number
        .filter(|number| *number > 0)
        .unwrap_or_else(|| panic!("{variable} must be a positive number"))
}

/// Those of `all` that `variable` lists, or all of them.
fn chosen<T>(variable: &str, mut all: Vec<T>, name_of: impl Fn(&T) -> &str) -> Vec<T> {
    if let Some(list) = setting(variable) {
        for name in list.split(',') {
            assert!(
                all.iter().any(|item| name_of(item) == name),
                "{variable}: there is no {name}\n{USAGE}"
            );
        }
        all.retain(|item| list.split(',').any(|name| name == name_of(item)));
    }
    all
}
