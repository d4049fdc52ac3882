//! How a call to the API can fail.

use std::error::Error;
use std::io::ErrorKind;
use std::time::Duration;

use serde_json::Value;

use crate::json::Lenient;
use crate::repair::FieldError;
use crate::text;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    /// No reply came.
    #[error("{detail}")]
    Link { link: Link, detail: String },
    #[error("{}", .0.message)]
    Refused(Box<Refusal>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    NoSuchHost,
    /// The host is there, and nothing listens on the port.
    PortClosed,
    /// No connection came about: a firewall, no route, or a host that is off.
    Unreachable,
    Tls,
    /// A connection broke, stalled or carried nonsense.
    Broken,
}

/// A reply other than success.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusal {
    pub code: u16,
    /// Empty if the body was not a Status.
    pub reason: String,
    pub message: String,
    pub causes: Vec<FieldError>,
    pub retry_after: Option<Duration>,
    /// A body that was not a Status, such as the list of checks from /readyz.
    pub text: Option<String>,
}

impl Refusal {
    /// The names of the checks that a reply from /readyz marks as failing.
    pub fn failing_checks(&self) -> Vec<&str> {
        let lines = self.text.iter().flat_map(|text| text.lines());
        lines
            .filter_map(|line| line.strip_prefix("[-]")?.split(' ').next())
            .collect()
    }
}

impl ApiError {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            Self::Link { .. } => None,
        }
    }

    pub fn link(&self) -> Option<Link> {
        match self {
            Self::Link { link, .. } => Some(*link),
            Self::Refused(_) => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.code)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A 404 as an API server gives it, and not a page from something in between.
    pub fn is_not_served(&self) -> bool {
        let text = self.refusal().and_then(|refusal| refusal.text.as_deref());
        self.is_not_found() && text.is_none_or(|text| text == "404 page not found")
    }

    pub fn is_already_exists(&self) -> bool {
        self.refusal()
            .is_some_and(|refusal| refusal.reason == "AlreadyExists")
    }

    pub(super) fn broken(detail: impl ToString) -> Self {
        Self::Link {
            link: Link::Broken,
            detail: detail.to_string(),
        }
    }

    pub(super) fn from_transport(error: &(dyn Error + 'static)) -> Self {
        let chain = || std::iter::successors(Some(error), |error| (*error).source());
        let mentions = |word: &str| chain().any(|error| error.to_string().contains(word));
        let io_kind = chain()
            .filter_map(|error| error.downcast_ref::<std::io::Error>())
            .last()
            .map(std::io::Error::kind);
        let cause = text::root_cause(error);
        let (link, detail) = match io_kind {
            _ if mentions("dns error") => (Link::NoSuchHost, "the name does not resolve".into()),
            Some(ErrorKind::ConnectionRefused) => (Link::PortClosed, "connection refused".into()),
            Some(ErrorKind::TimedOut) => (Link::Unreachable, "no answer to the connection".into()),
            Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => {
                (Link::Unreachable, cause.to_lowercase())
            }
            _ if ["certificate", "alert", "corrupt message"]
                .into_iter()
                .any(mentions) =>
            {
                // The rest of the text holds the time of day, and so would never repeat.
                let stable = cause
                    .split(": verification time")
                    .next()
                    .unwrap_or_default();
                (Link::Tls, format!("TLS failed: {stable}"))
            }
            _ if mentions("tunnel") => {
                (Link::Broken, format!("the proxy did not connect: {cause}"))
            }
            // A reset, an early end and a broken pipe are one fault, so they share one text.
            _ => (Link::Broken, "the connection broke".into()),
        };
        Self::Link { link, detail }
    }

    pub(super) fn from_reply(code: u16, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut refusal = Refusal {
            code,
            retry_after,
            ..Refusal::default()
        };
        if status["kind"] == "Status" {
            refusal.reason = status["reason"].text().into();
            // Up to Kubernetes 1.22, a decoding error goes on to quote the request.
            let mut message = status["message"].text();
            if let Some((cause, _)) = message.split_once(", error found in #") {
                message = cause
                    .split_once(", but found ")
                    .map_or(cause, |(cause, _)| cause);
            }
            refusal.message = message.into();
            refusal.causes =
                serde_json::from_value(status["details"]["causes"].clone()).unwrap_or_default();
        } else {
            refusal.text = Some(text::shorten(String::from_utf8_lossy(body).trim(), 8192));
        }
        if refusal.message.is_empty() {
            let first_line = refusal.text.as_deref().and_then(|text| text.lines().next());
            refusal.message = match first_line {
                Some(line) => format!("HTTP {code}: {}", text::shorten(line, 160)),
                None => format!("HTTP {code}"),
            };
        }
        Self::Refused(Box::new(refusal))
    }
}
