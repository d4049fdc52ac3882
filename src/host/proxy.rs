//! Which proxy the environment names for a server, by the rules of Go programs.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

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
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let entries: Vec<&str> = no_proxy
        .split(',')
        .map(str::trim)
        .map(|entry| entry.strip_suffix(&port).unwrap_or(entry))
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry))
        .filter(|entry| !entry.is_empty())
        .collect();
    let matcher = Matcher::builder()
        .all("http://proxy.invalid")
        .no(entries.join(","))
        .build();
    is_loopback(host_of(server)) || entries.contains(&"*") || matcher.intercept(server).is_none()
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
