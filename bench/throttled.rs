//! A server that takes about three writes at a time, and answers the rest with 429.

use std::path::Path;
use std::time::Duration;

use lab::objects::{collection_of, config_map, documents, namespace};
use lab::{Cluster, Host};

use crate::measure::{self, Sample};

pub const OBJECTS: usize = 2000;
/// Up to one more than the server has seats for.
const FIXED: [usize; 4] = [1, 2, 3, 4];

pub struct Throttled {
    /// `None` for the default.
    pub concurrency: Option<usize>,
    pub samples: Vec<Sample>,
}

/// The default settings, and each fixed concurrency. `requests` counts the refused ones.
pub fn race(binary: &Path, runs: usize, limit: Duration) -> Vec<Throttled> {
    let cluster = Cluster::start();
    let user = "throttled";
    let kubeconfig = cluster.throttled_kubeconfig_for(user);
    let refused = || {
        let requests = cluster.requests_by(user);
        requests
            .iter()
            .filter(|request| request.code == 429)
            .count()
    };
    let settings = FIXED.map(Some).into_iter().chain([None]);
    let mut rows: Vec<_> = settings
        .map(|concurrency| Throttled {
            concurrency,
            samples: Vec::new(),
        })
        .collect();

    for index in (0..rows.len()).cycle().take(runs * rows.len()) {
        let flag = rows[index]
            .concurrency
            .map(|most| format!("--concurrency={most}"));
        eprintln!("throttled: {}", flag.as_deref().unwrap_or("default"));
        let host = Host::new(binary, &cluster);
        host.connect(&kubeconfig);
        cluster.create(&namespace(&host.user));
        let object = |number| config_map(&host.user, &format!("map-{number}"));
        let objects: Vec<_> = (0..OBJECTS).map(object).collect();
        host.write_manifest("maps.yaml", documents(&objects));

        let before = refused();
        let command = host.apply_command(flag.as_deref().as_slice());
        let sample = measure::process(&command, limit).expect("it ends within LIMIT");
        assert_eq!(cluster.list(&collection_of(&objects[0])).len(), OBJECTS);
        rows[index].samples.push(Sample {
            requests: refused() - before,
            ..sample
        });
    }
    rows
}
