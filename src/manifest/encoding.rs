//! Bytes to text: UTF-8, or UTF-16 with a byte-order mark.

use std::borrow::Cow;

use super::Problem;

pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => Ok(text.into()),
            Err(error) => {
                let breaks = rest[..error.valid_up_to()]
                    .iter()
                    .filter(|byte| **byte == b'\n');
                Err(not_text("UTF-8").at(breaks.count() + 1))
            }
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, Problem> {
    let (pairs, []) = bytes.as_chunks::<2>() else {
        return Err(not_text("UTF-16"));
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .map(Cow::from)
        .map_err(|_| not_text("UTF-16"))
}

fn not_text(encoding: &str) -> Problem {
    Problem::new(
        format!("the text is not valid {encoding}"),
        "save the file as UTF-8",
    )
}
