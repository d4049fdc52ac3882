//! Text to documents. Like kubectl, this cuts at `---` lines before it parses any YAML.

use serde_json::Value;

use super::{MAX_VALUES, Problem, scalar, yaml};

/// A document and the line on which it starts.
type Document = Result<(usize, Value), Problem>;

pub fn documents(text: &str) -> Box<dyn Iterator<Item = Document> + '_> {
    // Only the YAML reader counts values, and it reads JSON too.
    let may_be_vast = || text.matches([',', ':', '[']).count() > MAX_VALUES;
    if !text.trim_start().starts_with('{') || may_be_vast() {
        return Box::new(yaml_documents(text));
    }
    let mut values = json_documents(text);
    match values.next() {
        // A stream of JSON values is not YAML. Anything else that opens with a brace may be.
        Some(Ok(first)) if !text.lines().any(is_separator) => {
            let second = values.next();
            if matches!(second, Some(Err(_))) && yaml_documents(text).all(|read| read.is_ok()) {
                return Box::new(yaml_documents(text));
            }
            Box::new([Ok(first)].into_iter().chain(second).chain(values))
        }
        _ => Box::new(yaml_documents(text)),
    }
}

fn json_documents(text: &str) -> impl Iterator<Item = Document> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    std::iter::from_fn(move || {
        let start = text.len() - text.get(stream.byte_offset()..)?.trim_start().len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        Some(match stream.next()? {
            Ok(mut value) => {
                scalar::normalise_numbers(&mut value);
                Ok((line, value))
            }
            Err(error) => {
                let cause = format!("not valid JSON at column {}", error.column());
                Err(Problem::new(cause, "correct the syntax there").at(error.line()))
            }
        })
    })
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| {
        let rest = rest.trim();
        rest.is_empty() || rest.starts_with('#')
    })
}

fn yaml_documents(text: &str) -> impl Iterator<Item = Document> {
    let mut lines = text.split_inclusive('\n').enumerate().peekable();
    let mut budget = yaml::Budget::for_text(text);
    let chunks = std::iter::from_fn(move || {
        let first_line = lines.peek()?.0 + 1;
        let mut chunk = String::new();
        for (_, line) in lines.by_ref().take_while(|(_, line)| !is_separator(line)) {
            // Directives come before a separator, where they would be a document of their own.
            chunk.push_str(if line.starts_with("%YAML") {
                "\n"
            } else {
                line
            });
        }
        // kubectl ends every line, which shows in a block scalar at the end of a file.
        if !chunk.ends_with('\n') {
            chunk.push('\n');
        }
        Some((first_line, chunk))
    });
    chunks
        .filter(|(_, chunk)| !chunk.trim().is_empty())
        .flat_map(move |(first_line, chunk)| yaml::parse(&chunk, first_line, &mut budget))
}
