//! What a failed write means. No I/O.

use std::time::Duration;

use super::unquoted;
use crate::cluster::{ApiError, Link, Refusal};
use crate::diagnosis::{BlockedAs, Diagnosis};
use crate::manifest::path::FieldPath;
use crate::manifest::{Object, ObjectId, secrets};
use crate::{plan, repair, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// Discovery does not list the kind.
    KindMissing,
    Later(Delay),
    Rejected(Diagnosis),
}

/// A failure that may pass. No watch tells when, so the write is tried again.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    pub hindrance: BlockedAs,
    pub diagnosis: Diagnosis,
    /// For how long later files wait for this object.
    pub keeps_order: Duration,
    pub retry_after: Duration,
    /// What the server says is missing. A watch on that replaces the retries.
    pub needs: Vec<ObjectId>,
}

/// A server that cannot be reached takes no later file either.
const ORDER_WHILE_DOWN: Duration = Duration::from_secs(24 * 3600);
const ORDER_WHILE_FAILING: Duration = Duration::from_secs(10);
/// A later file may well be the cure: the webhook's deployment, or a role binding.
const ORDER_WHILE_REFUSED: Duration = Duration::from_secs(1);

const DOCTOR: &str = "if it lasts, run: pilotlight doctor";

impl Delay {
    pub fn retrying(cause: String, fix: &str, keeps_order: Duration) -> Self {
        let diagnosis = Diagnosis {
            cause,
            fix: fix.into(),
        };
        Self {
            hindrance: BlockedAs::Retrying,
            diagnosis,
            keeps_order,
            retry_after: Duration::ZERO,
            needs: Vec::new(),
        }
    }

    pub fn waiting(cause: String, needs: Vec<ObjectId>) -> Self {
        Self {
            hindrance: BlockedAs::Waiting,
            needs,
            ..Self::retrying(cause, DOCTOR, Duration::ZERO)
        }
    }
}

pub fn classify(error: &ApiError, object: &Object, server: &str) -> Outcome {
    let Some(refusal) = error.refusal() else {
        let order = if error.link() == Some(Link::Broken) {
            ORDER_WHILE_FAILING
        } else {
            ORDER_WHILE_DOWN
        };
        return Outcome::Later(Delay::retrying(
            format!("the API at {server}: {error}"),
            DOCTOR,
            order,
        ));
    };
    let value = object.value();
    // Without the object's name in it, one cause reads the same for all that it holds up.
    let message = refusal
        .message
        .split_once("\" is forbidden: ")
        .map_or(&*refusal.message, |(_, why)| why);
    let message = text::shorten(&secrets::scrub(message, &value), 500);
    let says = |phrases: &[&str]| {
        phrases
            .iter()
            .any(|phrase| refusal.message.contains(phrase))
    };
    let rejected = |cause: String, fix: &str| {
        Outcome::Rejected(Diagnosis {
            cause,
            fix: fix.into(),
        })
    };

    let delay = match refusal.code {
        _ if refusal.code == 413 || says(&["request is too large", "larger than max"]) => {
            let cause = format!(
                "at {} it is too large for the server",
                text::size(object.body.len() as u64)
            );
            return rejected(cause, "split it into objects of under 1 MB");
        }
        _ if says(&[
            "denied the request",
            "denied request",
            "violates PodSecurity",
        ]) =>
        {
            return rejected(message, "change the object, or the policy that denies it");
        }
        404 if refusal.text.is_some() => Delay::waiting(
            format!("{} answers {message}", object.api_version),
            Vec::new(),
        ),
        404 => Delay::waiting(message, Vec::new()),
        _ if refusal.text.is_some() => Delay::retrying(
            format!("the API answers {message}"),
            DOCTOR,
            ORDER_WHILE_FAILING,
        ),
        403 if says(&["service account", "serviceaccount \"", "no PriorityClass"])
            && !says(&["cannot create"]) =>
        {
            Delay::waiting(message, plan::pod_needs(object))
        }
        403 | 405 if says(&["being terminated", "is terminating"]) => {
            Delay::waiting(message, Vec::new())
        }
        422 if !refusal.causes.is_empty() => return Outcome::Rejected(invalid(refusal, &value)),
        400 if says(&["of type string"]) => {
            let cause = match &unquoted::find(&refusal.message, &value)[..] {
                [] => message,
                paths => format!(
                    "{} must be text, not a number or boolean",
                    text::some_of(paths, 5)
                ),
            };
            return rejected(cause, "put the value in quotes");
        }
        400 | 405 | 406 | 415 | 422 => return rejected(message, "correct the file"),
        401 => Delay::retrying(
            "the API does not accept the kubeconfig's credentials".into(),
            DOCTOR,
            ORDER_WHILE_FAILING,
        ),
        403 => Delay::retrying(
            message,
            "if it lasts, grant the permission or lift the limit",
            ORDER_WHILE_REFUSED,
        ),
        _ if says(&["failed calling webhook", "conversion webhook"]) => Delay::retrying(
            message,
            "start the webhook's server, or delete its configuration",
            ORDER_WHILE_REFUSED,
        ),
        code => Delay::retrying(
            format!("the API answers {code}: {message}"),
            DOCTOR,
            ORDER_WHILE_FAILING,
        ),
    };
    Outcome::Later(Delay {
        retry_after: refusal.retry_after.unwrap_or_default(),
        ..delay
    })
}

fn invalid(refusal: &Refusal, object: &serde_json::Value) -> Diagnosis {
    let mut causes: Vec<_> = refusal
        .causes
        .iter()
        .filter(|cause| !cause.is_only_a_note())
        .collect();
    // The server's order varies, and a message that varied would be logged again.
    causes.sort_by_key(|cause| (&cause.field, &cause.message));
    let describe = |cause: &&repair::FieldError| {
        let rule = text::shorten(&secrets::scrub(&cause.rule(), object), 300);
        match cause.field.as_str() {
            "" | "<nil>" => rule,
            field => format!("{field}: {rule}"),
        }
    };
    let names_empty = |cause: &&&repair::FieldError| {
        let paths = FieldPath::named(object, &cause.field);
        paths
            .iter()
            .any(|path| path.get(object).is_some_and(repair::is_empty))
    };
    let fix = match causes.iter().find(names_empty) {
        Some(cause) => format!("give {} a value in the file", cause.field),
        None => "correct that field in the file".into(),
    };
    Diagnosis {
        cause: text::some_of(causes.iter().map(describe), 3),
        fix,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::ManifestFile;

    fn outcome(code: u16, message: &str, is_status: bool) -> Outcome {
        let secret =
            b"{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter2}}";
        let file = ManifestFile::parse("s.yaml".as_ref(), secret);
        let text = (!is_status).then(|| message.to_string());
        let refusal = Refusal {
            code,
            message: message.into(),
            text,
            ..Refusal::default()
        };
        classify(
            &ApiError::Refused(Box::new(refusal)),
            &file.objects[0],
            "host:1",
        )
    }

    #[test]
    fn each_reply_has_its_outcome_and_none_shows_a_secret() {
        let cases = [
            (404, "namespaces \"n\" not found", true, "waiting"),
            (404, "404 page not found", false, "waiting"),
            (
                403,
                "namespace n because it is being terminated",
                true,
                "waiting",
            ),
            (403, "not yet ready to handle request", true, "retrying"),
            (429, "slow down", true, "retrying"),
            (400, "<html>hunter2</html>", false, "retrying"),
            (500, "failed calling webhook \"w\"", true, "retrying"),
            (500, "etcdserver: request is too large", true, "rejected"),
            (
                403,
                "admission webhook \"w\" denied the request: hunter2",
                true,
                "rejected",
            ),
            (400, "cannot unmarshal aHVudGVyMg==", true, "rejected"),
        ];
        for (code, message, is_status, expected) in cases {
            let (name, diagnosis) = match outcome(code, message, is_status) {
                Outcome::Later(delay) => (delay.hindrance.name(), delay.diagnosis),
                Outcome::Rejected(diagnosis) => ("rejected", diagnosis),
                other => panic!("{other:?}"),
            };
            assert_eq!(name, expected, "{message}");
            assert!(
                !diagnosis.cause.contains("hunter2") && !diagnosis.cause.contains("aHVud"),
                "{diagnosis:?}"
            );
        }
    }
}
