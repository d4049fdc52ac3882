//! The `WWW-Authenticate` header, by which a registry says how to log in.

#[derive(Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: String },
}

impl Challenge {
    /// Chooses among the challenges of a header. A token is preferred to a password.
    pub fn parse(header: &str) -> Option<Self> {
        let mut scheme = String::new();
        let mut offers_basic = false;
        let mut realm = None;
        let mut service = String::new();
        for item in items(header) {
            let (head, value) = item.split_once('=').unwrap_or((&item, ""));
            let head = head.to_ascii_lowercase();
            let mut words = head.split_whitespace();
            let name = if item.contains('=') {
                words.next_back()
            } else {
                None
            };
            if let Some(word) = words.next() {
                scheme = word.to_string();
            }
            match (scheme.as_str(), name) {
                ("basic", _) => offers_basic = true,
                ("bearer", Some("realm")) => realm = Some(value.trim().to_string()),
                ("bearer", Some("service")) => service = value.trim().to_string(),
                _ => {}
            }
        }
        match realm {
            Some(realm) => Some(Self::Bearer { realm, service }),
            None => offers_basic.then_some(Self::Basic),
        }
    }
}

/// Splits at the commas outside quotes, and removes the quoting.
fn items(header: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut quoted = false;
    let mut characters = header.chars();
    while let Some(c) = characters.next() {
        match c {
            '"' => quoted = !quoted,
            '\\' if quoted => item.extend(characters.next()),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(c),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_registries_send() {
        let bearer = |realm: &str, service: &str| {
            let (realm, service) = (realm.into(), service.into());
            Some(Challenge::Bearer { realm, service })
        };
        let cases = [
            (r#"Basic realm="a, Bearer realm=b""#, Some(Challenge::Basic)),
            ("BASIC", Some(Challenge::Basic)),
            (
                r#"Bearer realm="https://t/?a=b",service="s \"1\"",scope="r:x:pull,push""#,
                bearer("https://t/?a=b", "s \"1\""),
            ),
            (
                "Basic realm=x, bearer Realm = https://t",
                bearer("https://t", ""),
            ),
            ("Bearer service=s", None),
            ("Negotiate", None),
        ];
        for (header, expected) in cases {
            assert_eq!(Challenge::parse(header), expected, "{header}");
        }
    }
}
