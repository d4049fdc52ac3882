//! What must hold before hand-off, from the flags and the install-config. No I/O.

use std::time::Duration;

use crate::config::Settings;
use crate::config::values::{Masters, PodClause, ProbeMode};
use crate::json::Lenient;
use crate::manifest::{self, ManifestFile, Problem};

/// Nothing tells when a load balancer has noticed the masters.
const LOAD_BALANCER_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Requirements {
    pub masters: usize,
    /// Every Node that is labelled a master must count, however many that is.
    pub every_master: bool,
    pub pods: Vec<PodClause>,
    /// OpenShift's rule for highly available control planes applies.
    pub operators: bool,
    pub probe: ProbeMode,
    pub delay: Duration,
}

/// `controlPlane.replicas` of the install-config in cluster-config.yaml; `None` without one.
pub fn openshift_replicas(file: &ManifestFile) -> Result<Option<usize>, Problem> {
    if let Some(problem) = &file.problem {
        return Err(problem.clone());
    }
    if file.is_empty() {
        return Err(Problem::new(
            "it is empty",
            "restore it, or remove it if this is not OpenShift",
        ));
    }
    let mut objects = file.objects.iter().map(|object| object.value());
    let Some(holder) = objects.find(|object| object["data"]["install-config"].is_string()) else {
        return Ok(None);
    };
    let config = manifest::single_document(holder["data"]["install-config"].text().as_bytes())
        .map_err(|problem| {
            Problem::new(format!("in its install-config, {problem}"), problem.fix)
        })?;
    match &config["controlPlane"]["replicas"] {
        // The installer's default.
        serde_json::Value::Null => Ok(Some(3)),
        replicas => match replicas.as_u64() {
            Some(replicas) => Ok(Some(replicas as usize)),
            None => Err(Problem::new(
                "controlPlane.replicas is not a number",
                "correct the install-config",
            )),
        },
    }
}

impl Requirements {
    pub fn of(settings: &Settings, replicas: Option<usize>) -> Self {
        let pods: Vec<PodClause> = settings
            .required_pods
            .iter()
            .flat_map(|flag| flag.0.clone())
            .collect();
        let is_in_place = !settings.required_pods.is_empty() && pods.is_empty();
        let highly_available = replicas.filter(|replicas| *replicas >= 3);
        let masters = match settings.masters {
            Some(Masters::Count(count)) => count,
            Some(Masters::All) => replicas.unwrap_or(1).max(1),
            None if is_in_place => 0,
            // Not all of them: this host may itself become the last.
            None => highly_available.map_or(1, |replicas| replicas / 2 + 1),
        };
        let default_probe = if replicas.is_some() {
            ProbeMode::Warn
        } else {
            ProbeMode::Enforce
        };
        let least_delay = highly_available.map_or(Duration::ZERO, |_| LOAD_BALANCER_DELAY);
        Self {
            masters,
            every_master: settings.masters == Some(Masters::All),
            pods,
            operators: highly_available.is_some(),
            probe: if masters == 0 {
                ProbeMode::Off
            } else {
                settings.probe_masters.unwrap_or(default_probe)
            },
            delay: settings.tear_down_delay.max(least_delay),
        }
    }

    pub fn masters_needed(&self, registered: usize) -> usize {
        if self.every_master {
            self.masters.max(registered)
        } else {
            self.masters
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_follow_the_topology() {
        // --masters, --required-pods, replicas; then masters, operator rule, probe, delay.
        let cases = [
            (None, None, None, (1, false, ProbeMode::Enforce, 0)),
            (None, Some(""), Some(1), (0, false, ProbeMode::Off, 0)),
            (None, Some("a/b"), Some(2), (1, false, ProbeMode::Warn, 0)),
            (None, Some("a/b"), Some(3), (2, true, ProbeMode::Warn, 30)),
            (None, None, Some(5), (3, true, ProbeMode::Warn, 30)),
            (
                Some(Masters::All),
                None,
                Some(3),
                (3, true, ProbeMode::Warn, 30),
            ),
            (
                Some(Masters::Count(2)),
                Some(""),
                None,
                (2, false, ProbeMode::Enforce, 0),
            ),
        ];
        for (masters, pods, replicas, expected) in cases {
            let required_pods = pods
                .iter()
                .map(|pods: &&str| pods.parse().unwrap())
                .collect();
            let found = Requirements::of(
                &Settings {
                    masters,
                    required_pods,
                    ..Settings::default()
                },
                replicas,
            );
            assert_eq!(
                (
                    found.masters,
                    found.operators,
                    found.probe,
                    found.delay.as_secs()
                ),
                expected
            );
        }
    }

    #[test]
    fn a_broken_install_config_is_never_taken_for_none() {
        let replicas = |config: &str| {
            let text = format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{{config}}}}}"
            );
            openshift_replicas(&ManifestFile::parse("c.yaml".as_ref(), text.as_bytes())).ok()
        };
        assert_eq!(
            replicas("install-config: 'controlPlane: {replicas: 5}'"),
            Some(Some(5))
        );
        assert_eq!(replicas("other: x"), Some(None));
        assert_eq!(replicas("install-config: 'controlPlane: {'"), None);
        assert_eq!(
            replicas("install-config: 'controlPlane: {replicas: many}'"),
            None
        );
        assert_eq!(replicas("'"), None);
        assert!(openshift_replicas(&ManifestFile::parse("c.yaml".as_ref(), b"")).is_err());
    }
}
