//! Repairs that only the server can ask for: CEL rules, formats, `oneOf`.

use serde_json::Value;

use super::{Repairer, is_empty, is_hollow};
use crate::manifest::path::FieldPath;

/// Bounds the dry runs that one rule can cost.
const MOST_SUSPECTS: usize = 48;

/// One entry of a 422 reply's `details.causes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default)]
pub struct FieldError {
    pub field: String,
    pub message: String,
}

impl FieldError {
    /// The message without the value that it quotes, which may be secret or huge.
    pub fn rule(&self) -> String {
        let quoting = [
            "Invalid value: ",
            "Unsupported value: ",
            "Duplicate value: ",
            "Not found: ",
        ];
        let Some((verdict, rest)) = quoting
            .iter()
            .find_map(|verdict| Some((verdict, self.message.strip_prefix(verdict)?)))
        else {
            return self.message.clone();
        };
        match after_value(rest) {
            Some(rule) => match rule.split_once(" in body must be of type ") {
                // A wrong type or format quotes the value again at the end.
                Some((_, kind)) => format!(
                    "must be of type {}",
                    kind.split(':').next().unwrap_or_default()
                ),
                None => rule
                    .split_once(" in body ")
                    .map_or(rule, |(_, rule)| rule)
                    .to_string(),
            },
            None if rest.contains(' ') && !rest.contains(['"', '{']) => rest.to_string(),
            None => verdict.trim_end_matches(": ").to_lowercase(),
        }
    }

    /// The server adds this when other errors kept it from running the CEL rules.
    pub fn is_only_a_note(&self) -> bool {
        self.message
            .contains("some validation rules were not checked")
    }

    /// Where the rule applies. Failures of `oneOf` and its kin name their field only in the text.
    fn paths(&self, object: &Value) -> Vec<FieldPath> {
        if !matches!(self.field.as_str(), "" | "<nil>") {
            return FieldPath::named(object, &self.field);
        }
        let rule = self.rule();
        let quoted = rule
            .strip_prefix('"')
            .and_then(|rest| rest.split('"').next());
        match quoted {
            Some(field) if !field.is_empty() => FieldPath::named(object, field),
            _ => vec![FieldPath::default()],
        }
    }
}

/// What follows the first `: ` that is outside quotes and brackets.
fn after_value(text: &str) -> Option<&str> {
    let (mut depth, mut quoted, mut escaped) = (0_i32, false, false);
    for (index, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth -= 1,
            ':' if depth == 0 && text[index..].starts_with(": ") => {
                return Some(&text[index + 2..]);
            }
            _ => {}
        }
    }
    None
}

/// Whether `after` is `before` less one case of `rule`, with nothing new.
/// Rules are compared without their fields, as list indexes move when an item is left out.
fn cures(rule: &str, before: &[FieldError], after: &[FieldError]) -> bool {
    let cases = |causes: &[FieldError], rule: &str| {
        causes.iter().filter(|cause| cause.rule() == rule).count()
    };
    let was_blocked = before.iter().any(FieldError::is_only_a_note);
    let is_old = |cause: &FieldError| cases(after, &cause.rule()) <= cases(before, &cause.rule());
    // Once the CEL rules can run at last, what they find was there before, only hidden.
    let unblocked = was_blocked && !after.iter().any(FieldError::is_only_a_note);
    cases(after, rule) < cases(before, rule) && (unblocked || after.iter().all(is_old))
}

impl Repairer<'_> {
    /// One round of repairs for a 422 reply; says whether anything changed.
    /// `dry_run` gives the causes for which the server would refuse an object, or none.
    pub async fn repair_by_causes<E>(
        &mut self,
        causes: &[FieldError],
        dry_run: impl AsyncFn(&Value) -> Result<Vec<FieldError>, E>,
    ) -> Result<bool, E> {
        let mut named: Vec<(FieldPath, String)> = Vec::new();
        for cause in causes.iter().filter(|cause| !cause.is_only_a_note()) {
            named.extend(
                cause
                    .paths(&self.object)
                    .into_iter()
                    .map(|path| (path, cause.rule())),
            );
        }
        named.sort();
        named.dedup_by(|a, b| a.0 == b.0 && a.0.get(&self.object).is_some_and(is_empty));

        if self.mend_named(&named) {
            return Ok(true);
        }
        for (parent, rule) in &named {
            let is_cure =
                async |trial: &Self| Ok(cures(rule, causes, &dry_run(&trial.object).await?));
            if let Some(cured) = self.find_culprits(parent, rule, is_cure).await? {
                *self = cured;
                return Ok(true);
            }
        }
        Ok(self.leave_out_hollow(&named))
    }

    /// Mends the empty values that are named themselves.
    fn mend_named(&mut self, named: &[(FieldPath, String)]) -> bool {
        let paths = named.iter().filter(|(path, _)| {
            self.scope.covers(path) && path.get(&self.object).is_some_and(is_empty)
        });
        let paths: Vec<(&FieldPath, &str)> =
            paths.map(|(path, rule)| (path, rule.as_str())).collect();
        self.mend_each(&paths)
    }

    /// Takes paths in document order.
    fn mend_each(&mut self, refused: &[(&FieldPath, &str)]) -> bool {
        let mut changed = false;
        let mut gone: Option<FieldPath> = None;
        for (path, rule) in refused.iter().rev() {
            // Once a list item is left out, the paths inside it lead into the next item.
            if gone.as_ref().is_some_and(|gone| path.starts_with(gone)) {
                continue;
            }
            if let Some(super::Remedy::LeaveOut(left_out)) = self.remedy(path) {
                gone = Some(left_out);
            }
            changed |= self.mend(path, rule);
        }
        changed
    }

    /// Finds the fewest empty values under `parent` whose repair satisfies a rule on `parent`.
    async fn find_culprits<E>(
        &self,
        parent: &FieldPath,
        rule: &str,
        is_cure: impl AsyncFn(&Self) -> Result<bool, E>,
    ) -> Result<Option<Self>, E> {
        let mut suspects = self.empties_under(parent);
        suspects.retain(|path| self.remedy(path).is_some());
        let rule = format!(
            "breaks a rule on {} ({rule})",
            if parent.0.is_empty() {
                "the object".into()
            } else {
                parent.to_string()
            }
        );
        let trial = |paths: &[FieldPath]| {
            let mut trial = self.clone();
            trial.mend_each(
                &paths
                    .iter()
                    .map(|path| (path, rule.as_str()))
                    .collect::<Vec<_>>(),
            );
            trial
        };

        if suspects.len() > 1 && is_cure(&trial(&suspects)).await? {
            for index in (0..suspects.len().min(MOST_SUSPECTS)).rev() {
                let mut fewer = suspects.clone();
                fewer.remove(index);
                if !fewer.is_empty() && is_cure(&trial(&fewer)).await? {
                    suspects = fewer;
                }
            }
            // Beyond the bound it is unknown which are innocent, and those must stay.
            return Ok((suspects.len() <= MOST_SUSPECTS).then(|| trial(&suspects)));
        }
        // Leaving out all of them may break another rule that one alone does not.
        for suspect in suspects.chunks(1).take(MOST_SUSPECTS) {
            let trial = trial(suspect);
            if is_cure(&trial).await? {
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }

    /// A parent that held only empty values, and is refused without them too, goes as a whole.
    fn leave_out_hollow(&mut self, named: &[(FieldPath, String)]) -> bool {
        named.iter().rev().any(|(path, rule)| {
            let name = path.to_string();
            let was_emptied = self
                .repairs
                .iter()
                .any(|repair| repair.path.starts_with(&name));
            let held_empties = was_emptied || !self.empties_under(path).is_empty();
            self.scope.covers(path)
                && held_empties
                && path.get(&self.object).is_some_and(is_hollow)
                && self.mend(path, rule)
        })
    }
}
