//! The `contents` of a file in an Ignition config: data URLs, gzip and hashes.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::text;

/// Only scripts and settings are read back out of a config.
const LARGEST_TEXT: u64 = 8 << 20;

/// Embeds the bytes, compressed if that makes them smaller.
pub fn inline(bytes: &[u8]) -> Value {
    match gzip(bytes) {
        Ok(packed) if packed.len() < bytes.len() => {
            json!({ "compression": "gzip", "source": data_url(&packed) })
        }
        // Stated, because a merged config inherits each field that it leaves out.
        _ => json!({ "compression": "", "source": data_url(bytes) }),
    }
}

pub fn data_url(bytes: &[u8]) -> String {
    format!("data:;base64,{}", STANDARD.encode(bytes))
}

/// Ignition hashes the decompressed bytes. SHA-512 is the only kind that spec 3.0 knows.
pub fn verification(bytes: &[u8]) -> Value {
    let digest = ring::digest::digest(&ring::digest::SHA512, bytes);
    json!({ "hash": format!("sha512-{}", text::hex(digest.as_ref())) })
}

/// The header holds no time and no name, so equal input gives equal output.
fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// The text that `contents` embeds. An error says why not, and quotes nothing.
pub fn read_text(contents: &Value) -> Result<String, &'static str> {
    let bytes = match contents["source"].text() {
        "" => return Ok(String::new()),
        source => decode_data_url(source)?,
    };
    let bytes = match contents["compression"].text() {
        "" => bytes,
        "gzip" => gunzip(&bytes)?,
        _ => return Err("its compression is not gzip"),
    };
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")
}

fn decode_data_url(source: &str) -> Result<Vec<u8>, &'static str> {
    let url = source
        .strip_prefix("data:")
        .ok_or("it is fetched from a URL at boot")?;
    let (media_type, data) = url.split_once(',').ok_or("its data URL has no comma")?;
    let data: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if !media_type.ends_with(";base64") {
        return Ok(data);
    }
    STANDARD.decode(data).map_err(|_| "its base64 is damaged")
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed)
        .take(LARGEST_TEXT + 1)
        .read_to_end(&mut bytes)
        .map_err(|_| "its gzip data is damaged")?;
    if bytes.len() as u64 > LARGEST_TEXT {
        return Err("it unpacks to more than 8 MiB");
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_with_and_without_compression() {
        for (text, compression) in [("short".to_string(), ""), ("long ".repeat(99), "gzip")] {
            let contents = inline(text.as_bytes());
            assert_eq!(contents["compression"], compression);
            assert_eq!(read_text(&contents), Ok(text));
        }
    }

    #[test]
    fn other_tools_data_urls_are_read() {
        for source in [
            "data:,a%20b+",
            "data:text/plain;charset=utf-8;base64,YSBiKw==",
        ] {
            assert_eq!(read_text(&json!({ "source": source })).unwrap(), "a b+");
        }
    }

    #[test]
    fn a_gzip_bomb_is_refused() {
        let bomb = inline(&vec![b'a'; LARGEST_TEXT as usize + 1]);
        assert_eq!(read_text(&bomb), Err("it unpacks to more than 8 MiB"));
    }
}
