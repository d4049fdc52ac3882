//! The formats of strings, as the API server reads them.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jiff::Timestamp;

use super::names::Form;
use super::url::Url;

const NANO: i128 = 1_000_000_000;

/// Whether `text` has this OpenAPI format; `None` if only the server can tell.
pub fn allows(format: &str, text: &str) -> Option<bool> {
    let is_hex = |part: &str| part.chars().all(|c| c.is_ascii_hexdigit());
    Some(match format.replace('-', "").as_str() {
        "byte" => base64(text).is_some(),
        "date" => date(text).is_some(),
        "datetime" => timestamp(text).is_some(),
        // Besides Go's durations it takes words, as in "3 days".
        "duration" if duration(text).is_none() && text.contains(char::is_numeric) => return None,
        "duration" => duration(text).is_some(),
        "ipv4" => sloppy_address(text).is_some() && text.contains('.'),
        "ipv6" => sloppy_address(text).is_some() && text.contains(':'),
        "cidr" => text.split_once('/').is_some_and(|(address, bits)| {
            let most = if address.contains(':') { 128 } else { 32 };
            sloppy_address(address).is_some() && bits.parse::<u8>().is_ok_and(|bits| bits <= most)
        }),
        "uri" => Url::parse(text).is_some(),
        "uuid" => {
            let digits = text.replace('-', "");
            digits.len() == 32 && is_hex(&digits)
        }
        "mac" => {
            let digits = text.replace([':', '-', '.'], "");
            [12, 16, 40].contains(&digits.len()) && is_hex(&digits)
        }
        "hostname" if !text.is_ascii() => return None,
        "hostname" => {
            let is_label = |label: &str| {
                let in_label = |c: char| c.is_ascii_alphanumeric() || "-$+<=>^`|~".contains(c);
                (1..=63).contains(&label.len()) && label.chars().all(in_label)
            };
            text.len() <= 255 && text.split('.').all(is_label)
        }
        "email" => text.contains('@'),
        "k8sshortname" => Form::DnsLabel.allows(text),
        "k8slongname" => Form::DnsName.allows(text),
        "bsonobjectid" | "creditcard" | "hexcolor" | "isbn" | "isbn10" | "isbn13" | "rgbcolor"
        | "ssn" | "uuid3" | "uuid4" | "uuid5" => return None,
        // The server ignores a format that it does not know.
        _ => true,
    })
}

/// Go skips line breaks, and does not mind spare bits.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, config);
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

/// Kubernetes still takes leading zeros, as in 010.0.0.1.
fn sloppy_address(text: &str) -> Option<IpAddr> {
    let without_zeros = |part: &str| {
        part.parse::<u8>()
            .map_or(part.into(), |byte| byte.to_string())
    };
    let parts: Vec<String> = text.split('.').map(without_zeros).collect();
    parts.join(".").parse().ok()
}

/// RFC 3339, as nanoseconds since 1970.
pub fn timestamp(text: &str) -> Option<i128> {
    let bytes = text.as_bytes();
    let has_seconds = bytes.get(16) == Some(&b':');
    if !bytes.get(10)?.eq_ignore_ascii_case(&b'T') || !has_seconds {
        return None;
    }
    match text.parse::<Timestamp>() {
        Ok(time) => Some(time.as_nanosecond()),
        // It stands for "never", and is past the last day that a Timestamp holds.
        Err(_) => text
            .starts_with("9999-12-3")
            .then(|| Timestamp::MAX.as_nanosecond()),
    }
}

pub fn date(text: &str) -> Option<i128> {
    timestamp(&format!("{text}T00:00:00Z"))
}

/// A duration of Go, in nanoseconds.
pub fn duration(text: &str) -> Option<i128> {
    let (sign, rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    Some(sign * crate::duration::parse(rest).ok()?.as_nanos() as i128)
}

/// A quantity such as `500m` or `1.5Gi`, in billionths. Vast ones saturate.
pub fn quantity(text: &str) -> Option<i128> {
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }
    let position = |names: &[&str]| Some(names.iter().position(|name| *name == suffix)? as i32);
    let binary = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
    let (factor, exponent) = match (binary, decimal) {
        (Some(rank), _) => (1024_i128 << (10 * rank), 0),
        (_, Some(rank)) => (1, 3 * rank - 9),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let fraction = &fraction[..fraction.len().min(18)];
    let digits: i128 = format!("0{whole}{fraction}").parse().unwrap_or(i128::MAX);
    let amount = digits.saturating_mul(factor);
    let shift = exponent.saturating_add(9 - fraction.len() as i32);
    let scale = 10_i128.saturating_pow(shift.unsigned_abs());
    Some(match shift {
        0.. => sign * amount.saturating_mul(scale),
        _ => sign * (amount / scale + i128::from(amount % scale != 0)),
    })
}

pub fn whole_quantity(billionths: i128) -> Option<i64> {
    let whole = i64::try_from(billionths / NANO).ok();
    whole.filter(|_| billionths % NANO == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_take_what_the_server_takes() {
        let cases: [(&str, &[&str], &[&str]); 8] = [
            ("byte", &["aGk=", "aG\nk=", "aGl="], &["aGk", "not base64!"]),
            ("date", &["2024-02-29"], &["2023-02-29", ""]),
            (
                "date-time",
                &["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"],
                &["2024-01-01", ""],
            ),
            ("duration", &["-1h30m", "0"], &["soon", ""]),
            ("ipv4", &["10.0.0.1", "010.0.0.1"], &["10.0.0.256", "::1"]),
            (
                "cidr",
                &["10.0.0.1/8", "fd00::/64"],
                &["10.0.0.0", "10.0.0.0/33"],
            ),
            ("uri", &["https://a/b", "/b"], &["a/b", ""]),
            ("made-up", &["anything"], &[]),
        ];
        for (format, good, bad) in cases {
            for (texts, verdict) in [(good, true), (bad, false)] {
                for text in texts {
                    assert_eq!(allows(format, text), Some(verdict), "{format} {text}");
                }
            }
        }
        assert_eq!(allows("duration", "3 days"), None);
    }

    #[test]
    fn quantities_are_exact() {
        for (one, other) in [
            ("1.5Gi", "1536Mi"),
            ("500m", ".5"),
            ("1e3", "1k"),
            ("0.1n", "1n"),
        ] {
            assert!(
                quantity(one).is_some() && quantity(one) == quantity(other),
                "{one}"
            );
        }
        for bad in ["", "1GB", "1 Gi", "1K", "1.2.3", "1e", "128mi"] {
            assert_eq!(quantity(bad), None, "{bad}");
        }
        assert!(quantity("9e2147483647") > quantity("1Ei"));
    }
}
