//! Just enough of the shell's grammar to take one simple command apart.

/// Splits a script into pieces that add up to it again: a line each, with its continuations.
pub fn logical_lines(script: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut continues = false;
    for line in script.split_inclusive('\n') {
        let is_comment = !continues && is_comment(line);
        match lines.last_mut() {
            Some(last) if continues => last.push_str(line),
            _ => lines.push(line.to_string()),
        }
        continues = !is_comment && line.ends_with("\\\n");
    }
    lines
}

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// The words of a command as they are written, quotes and all. `None` unless the line is one
/// simple command: no list, pipe, redirection, comment, escape or open quote.
pub fn words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    for c in line.replace("\\\n", "").chars() {
        match (quote, c) {
            (_, '\\' | '`') => return None,
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '#') => return None,
            (None, ' ' | '\t' | '\n') => {
                words.push(std::mem::take(&mut word));
                continue;
            }
            (None, '"' | '\'') => quote = Some(c),
            (Some(opening), _) if opening == c => quote = None,
            _ => {}
        }
        word.push(c);
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    quote.is_none().then_some(words)
}

/// A word without its double quotes. Variables in it stay as they are written.
pub fn unquoted(word: &str) -> String {
    word.replace('"', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_continues_a_command_but_not_a_comment() {
        assert_eq!(
            logical_lines("a \\\n b\n# c \\\nd"),
            ["a \\\n b\n", "# c \\\n", "d"]
        );
    }

    #[test]
    fn words_keep_their_quotes() {
        assert_eq!(
            words("run \\\n\t-v \"$PWD:/a b\" --x='; '\n").unwrap(),
            ["run", "-v", "\"$PWD:/a b\"", "--x='; '"]
        );
    }

    #[test]
    fn anything_but_a_simple_command_is_refused() {
        for line in [
            "a | b", "a; b", "a &", "a >b", "a # b", "a \"b", "a `b`", "a $(b)",
        ] {
            assert_eq!(words(line), None, "{line}");
        }
    }
}
