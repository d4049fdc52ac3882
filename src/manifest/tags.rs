//! The YAML parser panics on a tag that a comma follows, as in `[!tag, x]`.
//!
//! Only a parser can tell that from the text `"hi!,"`. So each `!` with a comma later in its word
//! is swapped for a stand-in before parsing, and swapped back in the scalars that come out.

use std::borrow::Cow;

use super::Problem;

/// Unicode sets this noncharacter aside for a program's own use.
const STAND_IN: char = '\u{fdd0}';

/// The text to parse, and whether it has stand-ins.
pub fn disarm(text: &str) -> Result<(Cow<'_, str>, bool), Problem> {
    let words = || {
        text.split_inclusive([' ', '\n'])
            .map(|word| word.split_at(word.rfind(',').unwrap_or(0)))
    };
    if !text.contains('!') || !words().any(|(before_comma, _)| before_comma.contains('!')) {
        return Ok((text.into(), false));
    }
    if text.contains(STAND_IN)
        || ["\\ufdd0", "\\u0000fdd0"]
            .iter()
            .any(|escape| text.to_ascii_lowercase().contains(escape))
    {
        return Err(Problem::new(
            "it holds the noncharacter U+FDD0",
            "remove that character",
        ));
    }
    let swapped =
        words().map(|(before_comma, rest)| before_comma.replace('!', &STAND_IN.to_string()) + rest);
    Ok((swapped.collect::<String>().into(), true))
}

/// An unquoted scalar cannot start with `!`, so one that does was a tag.
pub fn restore(scalar: &str, is_unquoted: bool) -> Result<String, Problem> {
    if is_unquoted && scalar.starts_with(STAND_IN) {
        return Err(Problem::new(
            "not valid YAML: a tag holds a comma, or has no value",
            "quote the value there that starts with !",
        ));
    }
    Ok(scalar.replace(STAND_IN, "!"))
}
