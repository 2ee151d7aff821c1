//! Undoing a `Content-Encoding`.

use std::{
    borrow::Cow,
    io::{self, Write},
    mem,
};

use brotli_decompressor::DecompressorWriter;
use flate2::write::{MultiGzDecoder, ZlibDecoder};

use super::body::{LARGEST_BODY, Unreadable};

pub(super) enum Decoder {
    Identity,
    Gzip(Box<MultiGzDecoder<Bounded>>),
    Deflate(Box<ZlibDecoder<Bounded>>),
    Brotli(Box<DecompressorWriter<Bounded>>),
    Zstd(Box<zstd::stream::write::Decoder<'static, Bounded>>),
}

impl Decoder {
    /// For this value of `Content-Encoding`.
    pub fn new(encoding: &[u8]) -> Result<Self, Unreadable> {
        let output = Bounded::default();
        Ok(match &*encoding.trim_ascii().to_ascii_lowercase() {
            b"" | b"identity" => Self::Identity,
            b"gzip" | b"x-gzip" => Self::Gzip(MultiGzDecoder::new(output).into()),
            b"deflate" => Self::Deflate(ZlibDecoder::new(output).into()),
            b"br" => Self::Brotli(DecompressorWriter::new(output, 8192).into()),
            b"zstd" => Self::Zstd(zstd::stream::write::Decoder::new(output)?.into()),
            _ => return Err(Unreadable::Encoding),
        })
    }

    /// Everything that a client could newly decode once it had `chunk`.
    pub fn decode<'a>(&mut self, chunk: &'a [u8]) -> Result<Cow<'a, [u8]>, Unreadable> {
        match self {
            Self::Identity => Ok(chunk.into()),
            Self::Gzip(decoder) => drive(&mut **decoder, MultiGzDecoder::get_mut, chunk),
            Self::Deflate(decoder) => drive(&mut **decoder, ZlibDecoder::get_mut, chunk),
            Self::Brotli(decoder) => drive(&mut **decoder, DecompressorWriter::get_mut, chunk),
            Self::Zstd(decoder) => drive(&mut **decoder, |decoder| decoder.get_mut(), chunk),
        }
    }
}

fn drive<D: Write>(
    decoder: &mut D,
    output: fn(&mut D) -> &mut Bounded,
    chunk: &[u8],
) -> Result<Cow<'static, [u8]>, Unreadable> {
    decoder.write_all(chunk)?;
    // A decoder can keep output back even from a flush, until it is written to again.
    let mut drained = usize::MAX;
    while drained != output(decoder).0.len() {
        drained = output(decoder).0.len();
        let _ = decoder.write(&[])?;
        decoder.flush()?;
    }
    Ok(mem::take(&mut output(decoder).0).into())
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::FileTooLarge { Self::TooLarge } else { Self::Corrupt }
    }
}

/// Output that stops a decompression bomb.
#[derive(Default)]
pub(super) struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_BODY {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
