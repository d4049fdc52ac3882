//! Which proxy the environment names for a server, by the rules of Go programs.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// The proxy URL for `server`, which may hold a password. Loopback is never proxied.
pub fn from_environment(server: &Uri) -> Option<String> {
    let name = if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    let proxy = variable(name)?;
    if bypasses(server, &variable("NO_PROXY").unwrap_or_default()) {
        return None;
    }
    Some(if proxy.contains("://") {
        proxy
    } else {
        format!("http://{proxy}")
    })
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_string(), name.to_lowercase()];
    spellings
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.is_empty())
}

fn bypasses(server: &Uri, no_proxy: &str) -> bool {
    let no_proxy = no_proxy.to_lowercase();
    let mut entries = no_proxy.split(',').map(str::trim);
    is_loopback(host_of(server)) || entries.any(|entry| covers(entry, server))
}

/// Whether one entry of NO_PROXY, in lower case, stands for the server.
fn covers(entry: &str, server: &Uri) -> bool {
    if entry == "*" {
        return true;
    }
    let host = host_of(server).to_lowercase();
    let address = host.parse::<IpAddr>().map(|address| address.to_canonical());
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_ok_and(|address| network.contains(&address));
    }
    let (name, port) = split_port(entry);
    if name.is_empty() || port.is_some_and(|port| port != port_of(server).to_string()) {
        return false;
    }
    if let Ok(address) = address {
        let listed = name.parse::<IpAddr>();
        return listed.is_ok_and(|listed| listed.to_canonical() == address);
    }
    // With a leading dot, an entry stands for the subdomains alone.
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => host == name || host.ends_with(&format!(".{name}")),
    }
}

/// An IPv6 address has a port only if it stands in brackets.
fn split_port(entry: &str) -> (&str, Option<&str>) {
    let in_brackets = entry
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("]:"));
    let plain = entry
        .split_once(':')
        .filter(|(_, port)| !port.contains(':'));
    match in_brackets.or(plain) {
        Some((name, port)) => (name, Some(port).filter(|port| !port.is_empty())),
        None => (entry, None),
    }
}

pub fn port_of(server: &Uri) -> u16 {
    let usual = if server.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    server.port_u16().unwrap_or(usual)
}

/// The host, without the brackets of an IPv6 address.
pub fn host_of(server: &Uri) -> &str {
    server.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// A URL without its `user:password@`, fit for a log.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_no_proxy_entries_go_direct() {
        let cases = [
            ("https://localhost:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.c.example:6443", "", false),
            ("https://api.c.example:6443", "x,.c.example,", true),
            ("https://api.c.example:6443", "*.c.example", true),
            ("https://api.c.example:6443", "api.c.example:6443", true),
            ("https://api.c.example:6443", "api.c.example:80,", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "*", true),
            ("https://192.0.2.7:6443", "192.0.3.0/24, 2.7", false),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://c.example", ".c.example,*.c.example", false),
            ("https://c.example", "C.Example", true),
            ("https://API.c.example", "c.example:443", true),
            ("https://abc.example", "c.example,:443,", false),
            ("http://c.example", "c.example:80", true),
            ("http://c.example", "c.example:443", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "[fd00::1]:443", false),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://[fd00::443]", "fd00:0::443", true),
            ("https://[fd00::]", "fd00::443", false),
        ];
        for (server, no_proxy, direct) in cases {
            assert_eq!(
                bypasses(&server.parse().unwrap(), no_proxy),
                direct,
                "{server} {no_proxy}"
            );
        }
    }

    #[test]
    fn passwords_are_dropped() {
        assert_eq!(
            without_credentials("http://me:p@ss@proxy:3128"),
            "http://proxy:3128"
        );
    }
}
