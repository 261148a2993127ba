//! Sizes: `1024`, `512M`, `1.5g`, `2GiB` are binary; `2GB` is decimal.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;

use super::split_number;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for Bytes {
    type Err = String;

    /// A size above zero.
    fn from_str(text: &str) -> Result<Self, String> {
        const MISSPELT: &str = "not a size; write 1024, 512M, 1.5G or 2GB";
        let (number, unit) = split_number(text.trim()).ok_or(MISSPELT)?;
        let unit = unit.trim_start().to_ascii_lowercase();
        let spelt = match unit.as_str() {
            "" | "b" if number.contains('.') => return Err("not a whole number of bytes".into()),
            "" => format!("{number}b"),
            // bytesize would take these for powers of ten.
            "k" | "m" | "g" | "t" | "p" | "e" => format!("{number}{unit}ib"),
            _ => format!("{number}{unit}"),
        };
        match spelt.parse::<ByteSize>().map_err(|_| MISSPELT)?.as_u64() {
            0 => Err("must be more than zero".into()),
            // bytesize's answer to an overflow.
            u64::MAX => Err("too large".into()),
            bytes => Ok(Self(bytes)),
        }
    }
}

impl fmt::Display for Bytes {
    /// Shows the size for people, as in `1.50 GiB` or `48 KiB`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:.2}", ByteSize(self.0).display().iec());
        f.write_str(&text.replace(".00 ", " "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_documented_form() {
        for (text, bytes) in [
            ("1024", 1024),
            ("1k", 1024),
            ("512M", 512 << 20),
            ("1.5g", 3 << 29),
            ("2Gi", 2 << 30),
            ("2GiB", 2 << 30),
            ("2 GiB", 2 << 30),
            ("2GB", 2_000_000_000),
            ("1T", 1 << 40),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        let overflows = ["18446744073709551616", "99999999999G", "16E"];
        let misspelt = [
            "", "0", "0G", "-1G", "1.5", "G", "1GG", "1e9", "1,5G", "nan",
        ];
        for text in overflows.into_iter().chain(misspelt) {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn shows_binary_units() {
        assert_eq!(Bytes(49152).to_string(), "48 KiB");
        assert_eq!(Bytes(3 << 29).to_string(), "1.50 GiB");
        assert_eq!(Bytes(512).to_string(), "512 B");
    }
}
