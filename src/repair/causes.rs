//! Repairs that only the server can ask for: CEL rules, formats, `oneOf`.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::pass::Pass;
use super::{Repairer, is_empty, is_hollow};
use crate::manifest::path::FieldPath;

/// Bounds the dry runs that one rule can cost, and the places that are searched in one round.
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
        let (value, rule) = split_value(rest);
        // From Kubernetes 1.35 on, a CEL rule on an object or a list has no value before its text.
        let rule = if *verdict == quoting[0] && !is_value(value) {
            Some(rest)
        } else {
            rule
        };
        let Some(rule) = rule else {
            return verdict.trim_end_matches(": ").to_lowercase();
        };
        let rule = rule.split_once(" in body ").map_or(rule, |(_, rule)| rule);
        match rule.split_once(':') {
            // A wrong type or format quotes the value again at the end.
            Some((rule, _)) if rule.starts_with("must be of type ") => rule.into(),
            _ => rule.into(),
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

/// The characters that are outside quotes and brackets, with their offsets.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut quoted, mut escaped) = (0_i32, false, false);
    text.char_indices().filter(move |(_, c)| {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth -= 1,
            _ => return depth == 0,
        }
        false
    })
}

/// Splits at the first `: ` that is outside quotes and brackets.
fn split_value(text: &str) -> (&str, Option<&str>) {
    match outermost(text).find(|(at, _)| text[*at..].starts_with(": ")) {
        Some((at, _)) => (&text[..at], Some(&text[at + 2..])),
        None => (text, None),
    }
}

/// Whether the text is one value as JSON or Go would print it, and not words.
fn is_value(text: &str) -> bool {
    let bare: String = outermost(text).map(|(_, c)| c).collect();
    let has_its_shape = text.ends_with(['"', '}', ']', ')'])
        || text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        || ["true", "false", "null", "<nil>"].contains(&text);
    has_its_shape && !bare.replace("interface ", "").contains(' ')
}

/// How often each rule is broken. Fields do not count, as indexes move when an item is left out.
fn cases(errors: &[FieldError]) -> HashMap<String, usize> {
    let mut cases = HashMap::new();
    for error in errors {
        *cases.entry(error.rule()).or_default() += 1;
    }
    cases
}

/// Whether `after` is `before` less so many cases of `rule`, with nothing new.
fn cures(rule: &str, count: usize, before: &[FieldError], after: &[FieldError]) -> bool {
    let is_blocked = |errors: &[FieldError]| errors.iter().any(FieldError::is_only_a_note);
    // Once the CEL rules can run at last, what they find was there before, only hidden.
    let unblocked = is_blocked(before) && !is_blocked(after);
    let (before, after) = (cases(before), cases(after));
    let of = |cases: &HashMap<String, usize>, rule: &str| cases.get(rule).copied().unwrap_or(0);
    let is_old = |(rule, count): (&String, &usize)| *count <= of(&before, rule);
    of(&after, rule) + count <= of(&before, rule) && (unblocked || after.iter().all(is_old))
}

/// An empty value, and the rule that it breaks.
type Refused = (FieldPath, String);

fn blame(paths: &[FieldPath], parent: &FieldPath, rule: &str) -> Vec<Refused> {
    let rule = match &parent.0[..] {
        [] => format!("breaks a rule on the object ({rule})"),
        _ => format!("breaks a rule on {parent} ({rule})"),
    };
    paths
        .iter()
        .map(|path| (path.clone(), rule.clone()))
        .collect()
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

        let is_mendable = |(path, _): &&Refused| {
            self.scope.covers(path) && path.get(&self.object).is_some_and(is_empty)
        };
        let empties: Vec<Refused> = named.iter().filter(is_mendable).cloned().collect();
        if self.mend_each(&empties) {
            return Ok(true);
        }

        let searches = named
            .iter()
            .map(|(parent, rule)| (parent, rule, self.suspects(parent)));
        let searches = searches.filter(|(.., suspects)| !suspects.is_empty());
        for (parent, rule, suspects) in searches.take(MOST_SUSPECTS).collect::<Vec<_>>() {
            let cures = async |refused: &[Refused], count| {
                let mut trial = self.clone();
                trial.mend_each(refused);
                Ok(cures(rule, count, causes, &dry_run(&trial.object).await?))
            };
            let is_cure = async |paths: &[FieldPath]| cures(&blame(paths, parent, rule), 1).await;
            let Some(culprits) = find_culprits(suspects, is_cure).await? else {
                continue;
            };
            let mut refused = self.likewise(&culprits, parent, rule, &named);
            if refused.len() < 2 || !cures(&refused, refused.len()).await? {
                refused = blame(&culprits, parent, rule);
            }
            self.mend_each(&refused);
            return Ok(true);
        }
        Ok(self.leave_out_hollow(&named))
    }

    /// Takes paths in document order, and says whether anything changed.
    fn mend_each(&mut self, refused: &[Refused]) -> bool {
        let (mut pass, mut changed) = (Pass::default(), false);
        for (path, rule) in refused.iter().rev() {
            changed |= pass.mend(self, path, rule);
        }
        pass.finish(self);
        changed
    }

    /// The empty values under `parent` that have a remedy.
    fn suspects(&self, parent: &FieldPath) -> Vec<FieldPath> {
        let (mut pass, mut suspects) = (Pass::default(), self.empties_under(parent));
        suspects.retain(|path| pass.remedy(self, path).is_some());
        suspects
    }

    /// The items of a list tend to share their slip. If one field was to blame under `parent`,
    /// this is that field wherever the same rule is broken.
    fn likewise(
        &self,
        culprits: &[FieldPath],
        parent: &FieldPath,
        rule: &str,
        named: &[Refused],
    ) -> Vec<Refused> {
        let [culprit] = culprits else {
            return Vec::new();
        };
        let field = &culprit.0[parent.0.len()..];
        let mut refused = Vec::new();
        for (other, _) in named.iter().filter(|(_, broken)| broken == rule) {
            let path = FieldPath([&other.0, field].concat());
            if self.scope.covers(&path) && path.get(&self.object).is_some_and(is_empty) {
                refused.extend(blame(&[path], other, rule));
            }
        }
        refused
    }

    /// A parent that held only empty values, and is refused without them too, goes as a whole.
    fn leave_out_hollow(&mut self, named: &[Refused]) -> bool {
        let repaired: BTreeSet<&str> = self.repairs.iter().map(|repair| &*repair.path).collect();
        let is_to_go = |(path, _): &&Refused| {
            let name = path.to_string();
            let next = repaired.range(name.as_str()..).next();
            let was_emptied = next.is_some_and(|repaired| repaired.starts_with(&name));
            self.scope.covers(path)
                && path.get(&self.object).is_some_and(is_hollow)
                && (was_emptied || !self.empties_under(path).is_empty())
        };
        let mut hollow: Vec<Refused> = named.iter().filter(is_to_go).cloned().collect();
        hollow.dedup_by(|a, b| a.0 == b.0);
        // One that holds another may be fine without it.
        let holds_next = |at: usize| {
            let next = hollow.get(at + 1);
            next.is_some_and(|(next, _)| next.starts_with(&hollow[at].0))
        };
        let innermost = (0..hollow.len()).filter(|at| !holds_next(*at));
        let innermost: Vec<Refused> = innermost.map(|at| hollow[at].clone()).collect();
        self.mend_each(&innermost) || self.mend_each(&hollow)
    }
}

/// Finds the fewest of the suspects whose repair satisfies a rule.
async fn find_culprits<E>(
    mut suspects: Vec<FieldPath>,
    is_cure: impl AsyncFn(&[FieldPath]) -> Result<bool, E>,
) -> Result<Option<Vec<FieldPath>>, E> {
    if suspects.len() > 1 && is_cure(&suspects).await? {
        for index in (0..suspects.len().min(MOST_SUSPECTS)).rev() {
            let mut fewer = suspects.clone();
            fewer.remove(index);
            if !fewer.is_empty() && is_cure(&fewer).await? {
                suspects = fewer;
            }
        }
        // Beyond the bound it is unknown which are innocent, and those must stay.
        return Ok(Some(suspects).filter(|suspects| suspects.len() <= MOST_SUSPECTS));
    }
    // Leaving out all of them may break another rule that one alone does not.
    for suspect in suspects.chunks(1).take(MOST_SUSPECTS) {
        if is_cure(suspect).await? {
            return Ok(Some(suspect.to_vec()));
        }
    }
    Ok(None)
}
