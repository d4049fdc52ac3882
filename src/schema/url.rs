//! URLs as Go's `ParseRequestURI` reads them. A browser's parser takes and changes far more.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Url {
    pub scheme: String,
    /// With its port.
    pub host: String,
    pub escaped_path: String,
    pub query: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if is_scheme(scheme) => (scheme, rest),
            _ => ("", text),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) if !scheme.is_empty() => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            _ if rest.starts_with('/') || text == "*" => ("", rest),
            // As in mailto:a@b, where the rest is not looked at.
            _ if !scheme.is_empty() => ("", ""),
            _ => return None,
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let in_user = |c: char| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c);
        if !user.chars().all(in_user)
            || !is_host(host)
            || ![user, path].into_iter().all(has_whole_escapes)
        {
            return None;
        }
        let query = if path.contains('#') { "" } else { query };
        Some(Self {
            scheme: scheme.to_ascii_lowercase(),
            host: host.into(),
            escaped_path: utf8_percent_encode(before_fragment(path), ESCAPED_IN_PATH).to_string(),
            query: before_fragment(query).into(),
        })
    }

    pub fn hostname_and_port(&self) -> (&str, &str) {
        let (name, port) = split_port(&self.host);
        (name.trim_matches(['[', ']']), port)
    }

    pub fn query_pairs(&self) -> impl Iterator<Item = (String, String)> {
        let decode = |text: &str| {
            let spaced = text.replace('+', " ");
            percent_decode_str(&spaced).decode_utf8_lossy().into_owned()
        };
        let pairs = self.query.split('&');
        pairs
            .filter(|pair| !pair.is_empty() && !pair.contains(';') && has_whole_escapes(pair))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(move |(key, value)| (decode(key), decode(value)))
    }
}

fn before_fragment(text: &str) -> &str {
    text.split('#').next().unwrap_or_default()
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn split_port(host: &str) -> (&str, &str) {
    let split = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
    split.unwrap_or((host, ""))
}

fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    let in_name = |c: char| {
        !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.~!$&'()*+,;=:[]<>\"%".contains(c)
    };
    let is_closed = !name.starts_with('[') || name.ends_with(']');
    let has_port_number = port.chars().all(|c| c.is_ascii_digit());
    is_closed && has_port_number && name.chars().all(in_name) && has_whole_escapes(name)
}

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| {
        let digits = rest.as_bytes().get(..2);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_cut_as_go_cuts_them() {
        let url = Url::parse("HTTPS://u:p@[::1]:80/a b?k=v+1&k=%41#top").unwrap();
        assert_eq!((&*url.scheme, &*url.escaped_path), ("https", "/a%20b"));
        assert_eq!(url.hostname_and_port(), ("::1", "80"));
        let values: Vec<String> = url.query_pairs().map(|(_, value)| value).collect();
        assert_eq!(values, ["v 1", "A"]);
        assert_eq!(Url::parse("https://a").unwrap().escaped_path, "");
        for bad in [
            "",
            "a.io",
            "://a",
            "https://a b",
            "https://a:x",
            "https://a#b",
            "/%zz",
        ] {
            assert_eq!(Url::parse(bad), None, "{bad}");
        }
    }
}
