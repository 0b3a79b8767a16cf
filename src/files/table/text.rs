//! From a file to a stream of text: gunzipped, not UTF-16, and with every line ending in `\n`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::read::MultiGzDecoder;

use super::Fault;

const CHUNK: usize = 64 << 10;
/// Enough for a header of a million names. Beyond it the file is no table, and would fill memory.
const LONGEST_LINE: usize = 64 << 20;
const HEAD_LINES: usize = 200;
const HEAD_BYTES: usize = 1 << 20;
const FEWEST_HEAD_LINES: usize = 12;

pub type Text = Box<dyn Read>;

/// The first lines of the file, and all of it as a stream. `-` is standard input.
pub fn open(path: &Path) -> Result<(Vec<u8>, Text), Fault> {
    let file: Text = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let (mut start, mut bytes) = peek(file)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)))?;
    }
    let (encoding, mark) = encoding(&start)?;
    bytes.read_exact(&mut start[..mark])?;

    let mut text = BufReader::new(Lines {
        source: bytes,
        utf16: (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()),
        ready: Cursor::default(),
        last: b'\n',
        line_length: 0,
        ended: false,
    });
    let mut head = Vec::new();
    for line in 0..HEAD_LINES {
        let enough = line >= FEWEST_HEAD_LINES && head.len() > HEAD_BYTES;
        if enough || text.read_until(b'\n', &mut head)? == 0 {
            break;
        }
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(text))))
}

/// A cell's text without its padding. What is not UTF-8 is taken for Windows-1252.
pub fn decode(cell: &[u8]) -> Cow<'_, str> {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}');
    if let Ok(text) = str::from_utf8(cell) {
        return Cow::Borrowed(text.trim_matches(is_padding));
    }
    let (text, _) = WINDOWS_1252.decode_without_bom_handling(cell);
    Cow::Owned(text.trim_matches(is_padding).to_owned())
}

fn peek(mut source: Text) -> io::Result<(Vec<u8>, Text)> {
    let mut start = Vec::new();
    source.by_ref().take(512).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

/// The encoding of a file that begins with `start`, and the length of its byte-order mark.
fn encoding(start: &[u8]) -> Result<(&'static Encoding, usize), Fault> {
    const NOT_TEXT: [(&[u8], &str); 7] = [
        (b"PK\x03\x04", "a spreadsheet or a zip archive"),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
        (b"PAR1", "a Parquet file"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh9", "compressed with bzip2"),
        (b"\xff\xfe\0\0", "UTF-32"),
    ];
    let refuse = |what| Fault::new(format!("this is {what}; save it as CSV, gzipped or not"));
    if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(refuse(*what));
    }
    if let Some(marked) = Encoding::for_bom(start) {
        return Ok(marked);
    }
    let mostly_zero = |offset| {
        let zeros = start.iter().skip(offset).step_by(2).filter(|&&b| b == 0);
        zeros.count() * 4 > start.len()
    };
    let is_binary = |byte: &&u8| matches!(byte, 1..=8 | 14..=26);
    match (mostly_zero(0), mostly_zero(1)) {
        (false, true) => Ok((UTF_16LE, 0)),
        (true, false) => Ok((UTF_16BE, 0)),
        (false, false) if start.iter().filter(is_binary).count() < 8 => Ok((UTF_8, 0)),
        _ => Err(refuse("not text")),
    }
}

struct Lines {
    source: Text,
    utf16: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
    /// The latest byte of the source, since `\r\n` can straddle two chunks.
    last: u8,
    line_length: usize,
    ended: bool,
}

impl Lines {
    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK);
        let mut source = self.source.by_ref().take(CHUNK as u64);
        self.ended = source.read_to_end(&mut chunk)? == 0;
        if let Some(decoder) = &mut self.utf16 {
            // Two bytes of UTF-16 become at most three, so the whole chunk fits.
            let mut text = String::with_capacity(2 * CHUNK);
            let _ = decoder.decode_to_string(&chunk, &mut text, self.ended);
            chunk = text.into_bytes();
        }
        if self.last == b'\r' || chunk.contains(&b'\r') {
            chunk.retain_mut(|byte| {
                let previous = std::mem::replace(&mut self.last, *byte);
                let keep = (previous, *byte) != (b'\r', b'\n');
                if *byte == b'\r' {
                    *byte = b'\n';
                }
                keep
            });
        } else if let Some(&byte) = chunk.last() {
            self.last = byte;
        }
        if self.ended && !matches!(self.last, b'\n' | b'\r') {
            chunk.push(b'\n');
        }
        self.line_length = match chunk.iter().rev().position(|&byte| byte == b'\n') {
            Some(since_line_end) => since_line_end,
            None => self.line_length + chunk.len(),
        };
        if self.line_length > LONGEST_LINE {
            return Err(io::Error::other("a line is longer than 64 MiB"));
        }
        Ok(chunk)
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() && !self.ended {
            self.ready = Cursor::new(self.next_chunk()?);
        }
        self.ready.read(buffer)
    }
}
