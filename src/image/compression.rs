//! Decompresses a layer. Its first bytes say how: media types are too often wrong.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

const BUFFER: usize = 64 << 10;

pub fn decompressed<'a>(mut blob: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    blob.by_ref().take(4).read_to_end(&mut magic)?;
    let blob = BufReader::with_capacity(BUFFER, Cursor::new(magic.clone()).chain(blob));
    let plain: Box<dyn Read> = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(blob)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(Zstd::new(blob)),
        _ => return Ok(Box::new(blob)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER, plain)))
}

/// Reads any number of frames, and passes over the skippable ones that zstd:chunked adds.
struct Zstd<R> {
    source: R,
    decoder: FrameDecoder,
}

impl<R: BufRead> Zstd<R> {
    fn new(source: R) -> Self {
        let decoder = FrameDecoder::new();
        Self { source, decoder }
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.source) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                io::copy(&mut skipped, &mut io::sink()).map(drop)
            }
            Err(FrameDecoderError::WindowSizeTooBig { .. }) => {
                Err(io::Error::other("its zstd window is larger than 128 MiB"))
            }
            other => other.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                let decoded = self.decoder.decode_blocks(&mut self.source, one_block);
                decoded.map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.start_frame()?;
            }
        }
        self.decoder.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn read(blob: &[u8]) -> io::Result<String> {
        io::read_to_string(decompressed(blob)?)
    }

    #[test]
    fn every_frame_and_member_is_read() {
        let zstd = |text: &str| compress_to_vec(text.as_bytes(), CompressionLevel::Fastest);
        let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0xx".to_vec();
        let frames = [skippable.clone(), zstd("one "), skippable, zstd("two")];
        assert_eq!(read(&frames.concat()).unwrap(), "one two");

        let mut members = Vec::new();
        for text in ["one ", "two"] {
            let mut encoder = flate2::read::GzEncoder::new(text.as_bytes(), Default::default());
            encoder.read_to_end(&mut members).unwrap();
        }
        assert_eq!(read(&members).unwrap(), "one two");
        assert_eq!(read(b"ab").unwrap(), "ab");
    }

    #[test]
    fn a_huge_window_is_refused() {
        let error = read(b"\x28\xb5\x2f\xfd\x00\xa0\x01\0\0").unwrap_err();
        assert!(error.to_string().contains("window"), "{error}");
    }
}
