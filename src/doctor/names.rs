//! Whether the names of the API resolve: those in the kubeconfigs, and OpenShift's pair.

use std::collections::BTreeMap;
use std::net::IpAddr;

use futures_util::future::join_all;

use super::DEADLINE;
use crate::cluster::kubeconfig::Kubeconfig;
use crate::config::Settings;
use crate::diagnosis::{Cause, Severity};
use crate::host::probes::{self, Lookup};
use crate::host::proxy;
use crate::text::shell_word;

/// `None` if there is no name to look up.
pub async fn check(settings: &Settings) -> Option<Vec<Cause>> {
    let assets = settings.assets();
    let kubeconfigs = [assets.local_kubeconfig(), assets.cluster_kubeconfig()];
    let hosts: Vec<String> = kubeconfigs
        .iter()
        .filter_map(|path| Kubeconfig::load(path).ok())
        // A proxy looks the name up for itself.
        .filter(|kubeconfig| kubeconfig.config.proxy_url.is_none())
        .map(|kubeconfig| proxy::host_of(&kubeconfig.config.cluster_url).into())
        .collect();
    let is_openshift = assets.manifests().join("cluster-config.yaml").exists();
    let names = names(&hosts, is_openshift);
    let lookups = names
        .iter()
        .map(|(name, severity)| look_up(name, *severity));
    let findings = join_all(lookups).await.into_iter().flatten();
    (!names.is_empty()).then(|| findings.collect())
}

/// Each name, and how grave its absence is. Nodes need api-int; only people need api.
fn names(hosts: &[String], is_openshift: bool) -> BTreeMap<String, Severity> {
    let mut names = BTreeMap::new();
    for host in hosts {
        if host == "localhost" || host.parse::<IpAddr>().is_ok() {
            continue;
        }
        names.insert(host.clone(), Severity::Error);
        if let Some(domain) = host.strip_prefix("api-int.") {
            let public = names.entry(format!("api.{domain}"));
            public.or_insert(Severity::Warning);
        } else if let Some(domain) = host.strip_prefix("api.").filter(|_| is_openshift) {
            names.insert(format!("api-int.{domain}"), Severity::Error);
        }
    }
    names
}

async fn look_up(name: &str, severity: Severity) -> Option<Cause> {
    let finding = match probes::look_up(name, DEADLINE).await {
        Lookup::Found => return None,
        Lookup::Failed(cause) => Cause::new(
            severity,
            "name-unresolved",
            format!("{name} does not resolve"),
        )
        .because(cause),
        Lookup::TimedOut => Cause::unchecked("name-unchecked", format!("whether {name} resolves"))
            .because("no name server answered in time"),
    };
    let servers = match &probes::name_servers()[..] {
        [] => "/etc/resolv.conf names no server".into(),
        servers => format!("/etc/resolv.conf names {}", servers.join(", ")),
    };
    let fix = "add the DNS record, or correct the name servers; to test it, run: getent hosts";
    Some(
        finding
            .because(servers)
            .with_fix(format!("{fix} {}", shell_word(name))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_openshifts_names_implies_the_other() {
        let cases = [
            ("localhost", true, ""),
            ("::1", true, ""),
            ("api.c.test", false, "api.c.test"),
            ("api.c.test", true, "api-int.c.test api.c.test"),
            ("api-int.c.test", false, "api-int.c.test api.c.test"),
        ];
        for (host, is_openshift, expected) in cases {
            let found: Vec<String> = names(&[host.into()], is_openshift).into_keys().collect();
            assert_eq!(found.join(" "), expected);
        }
    }
}
