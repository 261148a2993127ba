//! From a file's bytes to UTF-8.

pub enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

const COMPRESSED: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "zcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat, as with zcat"),
    (b"\xfd7zXZ", "xzcat, as with zcat"),
    (b"BZh", "bzcat, as with zcat"),
    (b"\x04\x22\x4d\x18", "lz4cat, as with zcat"),
    (
        b"PK\x03\x04",
        "zcat or unzip -p; from a spreadsheet, save CSV",
    ),
];

impl Encoding {
    /// How many bytes [`of`](Self::of) would like to see.
    pub const TELLING_BYTES: usize = 5;

    pub fn of(start: &[u8]) -> Result<Self, String> {
        if let Some((_, reader)) = COMPRESSED
            .iter()
            .find(|(magic, _)| start.starts_with(magic))
        {
            return Err(format!("it is compressed; pipe it through {reader}"));
        }
        Ok(match start {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Self::Utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Self::Utf16(u16::from_be_bytes),
            _ => Self::Utf8,
        })
    }

    /// Moves all whole characters from `raw` to `text`.
    pub fn decode(&self, raw: &mut Vec<u8>, text: &mut Vec<u8>) {
        let Self::Utf16(unit) = *self else {
            return text.append(raw);
        };
        let mut units: Vec<u16> = raw.as_chunks().0.iter().copied().map(unit).collect();
        units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
        text.extend(String::from_utf16_lossy(&units).bytes());
        raw.drain(..units.len() * 2);
    }
}

/// A line that is not UTF-8 is read as Latin-1, which keeps different names
/// different. Windows has its dashes where Latin-1 has nothing.
pub fn latin_1(bytes: &[u8]) -> String {
    let character = |&byte: &u8| match byte {
        0x96 => '\u{2013}',
        0x97 => '\u{2014}',
        _ => char::from(byte),
    };
    bytes.iter().map(character).collect()
}
