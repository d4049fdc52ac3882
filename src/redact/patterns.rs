//! What looks secret in a log. Every span starts and ends beside an ASCII character.

use std::ops::Range;

use crate::manifest::secrets::REDACTED;

type Spans = Vec<Range<usize>>;

const SECRET_ENDINGS: [&str; 12] = [
    "auth",
    "authorization",
    "credential",
    "credentials",
    "dockercfg",
    "dockerconfigjson",
    "key",
    "keydata",
    "secret",
    "signature",
    "token",
    "tokens",
];
const PUBLIC_ENDINGS: [&str; 4] = ["topologykey", "publickey", "sshkey", "labelkey"];

/// Whether a field, variable, flag or file of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(|c| c.is_ascii_alphabetic());
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| letters.ends_with(ending));
    let is_public = ends_in(&PUBLIC_ENDINGS) || ends_in(&["file", "path", "name"]);
    // A bare `key` names a label or a taint.
    !is_public && (is_password_name(name) || (ends_in(&SECRET_ENDINGS) && name != "key"))
}

fn is_password_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let words = ["password", "passwd", "passphrase"];
    ["pass", "pwd", "psk"].contains(&last_word) || words.iter().any(|word| name.contains(word))
}

/// Flags such as `--tls-private-key` name a file, and which one is evidence.
pub fn is_host_path(value: &str) -> bool {
    let roots = ["/etc/", "/opt/", "/run/", "/var/", "/tmp/", "/usr/"];
    roots.iter().any(|root| value.starts_with(root)) && !value.contains(char::is_whitespace)
}

/// Unlike a word of prose, it can be blanked everywhere without harm.
pub fn looks_generated(word: &str) -> bool {
    word.len() >= super::known::DISTINCTIVE
        && word.contains(|c: char| c.is_ascii_digit())
        && word.contains(|c: char| c.is_ascii_alphabetic())
        && !is_host_path(word)
}

pub fn mentions_secret_object(text: &str) -> bool {
    let is_kind = |(at, _): (usize, &str)| {
        let before = text[..at].trim_end_matches(|c: char| " \t\\\"':=".contains(c));
        before.ends_with("kind") || before.ends_with("Kind")
    };
    let has_data = text.contains("data") || text.contains("Data");
    text.contains("stringData") || (has_data && text.match_indices("Secret").any(is_kind))
}

pub fn find(text: &str) -> Spans {
    let finders = [
        pem_blocks,
        data_urls,
        url_credentials,
        named_values,
        tokens,
        base64_runs,
        telling_lines,
    ];
    let spans = finders.iter().flat_map(|finder| finder(text));
    spans.filter(|span| !span.is_empty()).collect()
}

/// The longest stretches of the ASCII bytes that `belongs` accepts.
pub fn runs(text: &str, belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| belongs(*byte))?;
        let length = bytes[start..].iter().position(|byte| !belongs(*byte));
        end = length.map_or(bytes.len(), |length| start + length);
        Some(start..end)
    })
}

fn until(text: &str, start: usize, ends: impl Fn(char) -> bool) -> Range<usize> {
    let length = text[start..].find(ends);
    start..length.map_or(text.len(), |length| start + length)
}

fn ends_word(c: char) -> bool {
    c.is_ascii_whitespace() || "\"'".contains(c)
}

/// A block that has lost its end is left to `base64_runs`.
fn pem_blocks(text: &str) -> Spans {
    const LONGEST: usize = 32 << 10;
    let block = |(start, _): (usize, &str)| {
        let window = &text[start..text.floor_char_boundary(start + LONGEST)];
        let label = window.find("-----END ")? + "-----END ".len();
        let end = window[label..].find("-----").map_or(0, |at| at + 5);
        Some(start..start + label + end)
    };
    text.match_indices("-----BEGIN ")
        .filter_map(block)
        .collect()
}

fn data_urls(text: &str) -> Spans {
    let mut spans = Vec::new();
    let mut searched = 0;
    for (start, _) in text.match_indices("data:") {
        let is_inside_word = text[..start].ends_with(|c: char| c.is_ascii_alphanumeric());
        if is_inside_word || start < searched {
            continue;
        }
        let url = until(text, start, |c| c.is_ascii_whitespace() || c == '"');
        searched = url.end;
        if text[url.clone()].contains(',') {
            spans.push(url);
        }
    }
    spans
}

fn url_credentials(text: &str) -> Spans {
    let credentials = |(at, _): (usize, &str)| {
        let authority = until(text, at + 3, |c| ends_word(c) || c == '/');
        let length = text[authority.clone()].rfind('@')?;
        // In `docker://image@sha256:...` the part before the sign is a name.
        let is_digest = text[authority.start + length..].starts_with("@sha256:");
        (!is_digest).then_some(authority.start..authority.start + length)
    };
    text.match_indices("://").filter_map(credentials).collect()
}

/// `password=x`, `"token": "x"`, `--password x` and `Bearer x`.
fn named_values(text: &str) -> Spans {
    let mut spans = Vec::new();
    let mut searched = 0;
    for name in runs(text, |b| b.is_ascii_alphanumeric() || b"_-.".contains(&b)) {
        if name.start < searched {
            continue;
        }
        let (word, rest) = (&text[name.clone()], &text[name.end..]);
        let after_name = rest.trim_start_matches(['\\', '"', '\'']);
        let assigned = after_name.trim_start_matches(' ').strip_prefix(['=', ':']);
        let value = match assigned {
            Some(value) if is_secret_name(word) => value,
            None if word.starts_with("--") && is_secret_name(word) => rest,
            None if ["Bearer", "Basic"].contains(&word) => rest,
            _ => continue,
        };
        let value = value.trim_start_matches([' ', '\t']);
        let span = value_at(text, text.len() - value.len(), name.start);
        let value = &text[span.clone()];
        if value.starts_with("--") || ["Bearer", "Basic", "true", "false"].contains(&value) {
            continue;
        }
        searched = span.end;
        let is_sentence = is_sentence(&text[..name.start], word, &text[name.end..span.end]);
        if !is_sentence && !is_host_path(value) && value != REDACTED {
            spans.push(span);
        }
    }
    spans
}

/// In `cannot get a token: connection refused` and `open /a.key: no such file`, the cause follows.
fn is_sentence(before: &str, name: &str, after: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let follows_word =
        (before.strip_suffix(' ')).is_some_and(|rest| rest.ends_with(char::is_alphabetic));
    let next = after.strip_prefix(": ");
    let leads_to_word = next.is_some_and(|next| {
        let next = next.trim_end_matches([':', ',', '.']);
        next.len() < 16 && (is_word(next) || next == "x509")
    });
    let is_noun = follows_word && is_word(name) && !is_password_name(name);
    leads_to_word && (is_noun || before.ends_with('/'))
}

/// To the closing quote; to the end of the line if the name opens it; else one word.
fn value_at(text: &str, start: usize, name_start: usize) -> Range<usize> {
    let rest = &text[start..];
    if let Some(quote) = ["\\\"", "\"", "'"].iter().find(|q| rest.starts_with(**q)) {
        let inside = start + quote.len();
        // A quote that is never closed must not swallow the lines that follow.
        let ends = text[inside..].match_indices(['\n', '\\', '"', '\'']);
        let is_end = |at: &usize| {
            let is_closing = text[*at..].starts_with(quote) && !text[..*at].ends_with('\\');
            is_closing || text[*at..].starts_with('\n')
        };
        let end = ends.map(|(at, _)| inside + at).find(is_end);
        return inside..end.unwrap_or(text.len());
    }
    let before = text[..name_start].trim_end_matches([' ', '\t']);
    let opens_line = before.is_empty() || before.ends_with('\n');
    if opens_line && !text[name_start..].starts_with("--") {
        return until(text, start, |c| c == '\n');
    }
    until(text, start, ends_word)
}

/// JSON web tokens, OpenShift's OAuth tokens and kubeadm's bootstrap tokens.
pub fn tokens(text: &str) -> Spans {
    let is_token = |word: &str| {
        let is_plain = |part: &str| part.bytes().all(|b| b.is_ascii_alphanumeric());
        let is_bootstrap = word.split_once('.').is_some_and(|(id, secret)| {
            id.len() == 6 && secret.len() == 16 && is_plain(secret) && looks_generated(secret)
        });
        is_bootstrap || word.starts_with("sha256~") || (word.starts_with("eyJ") && word.len() > 20)
    };
    runs(text, |b| b.is_ascii_alphanumeric() || b"_-.~".contains(&b))
        .filter(|run| is_token(text[run.clone()].trim_end_matches('.')))
        .collect()
}

/// Encoded data may hold anything. Its share of capitals tells it from paths and names.
fn base64_runs(text: &str) -> Spans {
    let is_encoded = |run: &str| {
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        let may_be_camel_case = run.bytes().all(|b| b.is_ascii_alphabetic());
        let least_percent = if may_be_camel_case { 36 } else { 25 };
        run.len() >= 32
            && capitals * 100 >= run.len() * least_percent
            && run.bytes().any(|b| b.is_ascii_lowercase())
    };
    // A path may have folders with random names, but encoded data almost never has a long word.
    let is_word = |part: &str| part.len() >= 7 && part.bytes().all(|b| b.is_ascii_lowercase());
    let is_path = |run: &str| {
        let mut parts = run.split('/');
        parts.clone().all(|part| part.len() < 20) && parts.any(is_word)
    };
    runs(text, |b| b.is_ascii_alphanumeric() || b"+/".contains(&b))
        .filter(|run| is_encoded(&text[run.clone()]) && !is_path(&text[run.clone()]))
        .collect()
}

/// Lines that are secret in large part.
fn telling_lines(text: &str) -> Spans {
    let mut spans = Vec::new();
    let mut start = 0;
    for line in text.split('\n') {
        let parts = [quoted_secret(line), quoted_container(line), bare_key(line)];
        let parts = parts.into_iter().flatten();
        spans.extend(parts.map(|part| start + part.start..start + part.end));
        start += line.len() + 1;
    }
    spans
}

fn quoted_secret(line: &str) -> Option<Range<usize>> {
    let brace = line.find('{')?;
    mentions_secret_object(line).then_some(brace..line.len())
}

/// When a container does not start, the kubelet prints its commands and variables before the cause.
fn quoted_container(line: &str) -> Option<Range<usize>> {
    let container = line.find("Container{Name:")?;
    let start = container + line[container..].find("Command:")?;
    let length = line[start..].rfind("} start failed");
    Some(start..length.map_or(line.len(), |length| start + length))
}

/// kubeadm prints its certificate key on a line of its own.
fn bare_key(line: &str) -> Option<Range<usize>> {
    let word = line.trim_ascii();
    let is_key = word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_key.then_some(0..line.len())
}
