//! Numbers as spreadsheets spell them. What parts the cells tells what a comma in one means.

use gputools_core::record::Unit;
use gputools_core::{Key, Keys};

use crate::cells::is_lesser;
use crate::text::number::{self, is_digits};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Separator {
    Byte(u8),
    /// Two spaces or more, as in a table.
    Gap,
    Space,
}

/// Whether a bare cell of CSV is sure to need no respelling, as most are. It can have no comma.
#[inline]
pub(super) fn is_as_it_stands(cell: &str, key: Option<Key>) -> bool {
    match (cell.as_bytes(), key) {
        ([], _) | ([_, _, _, ..], Some(Key::Gpu)) => false,
        ([.., mark, _, _, _], Some(key)) if AMOUNTS.has(key) => mark.is_ascii_digit(),
        _ => true,
    }
}

/// The figures that may be large enough for marks of thousands.
pub(super) const AMOUNTS: Keys = Keys::of(&[
    Key::MemoryUsed,
    Key::MemoryTotal,
    Key::MemoryFree,
    Key::Power,
    Key::CardPower,
]);

/// A size or a power with a decimal point and no other mark. Spreadsheets that part cells with commas
/// mark thousands with them too, and those that use semicolons have decimal commas.
pub(super) fn plain_amount(cell: &str, key: Key, separator: Separator) -> Option<String> {
    let ungrouped = |marks: &[char]| number::ungrouped(cell, marks);
    let has_only_point = cell
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    match separator {
        Separator::Byte(b';') if has_only_point && cell.matches('.').count() == 1 => {
            // Scripts write decimal points here too, so the comma leaves this size in doubt.
            ungrouped(&['.'])
                .filter(|_| key.unit() == Unit::Bytes)
                .map(|_| cell.replace('.', ","))
        }
        // A file may have got its semicolons from an editor, and kept its commas of thousands.
        Separator::Byte(b';') if key.unit() == Unit::Bytes && number::may_be_grouped(cell) => None,
        Separator::Byte(b';') => {
            let plain = ungrouped(&['.', ' ', '\u{a0}', '\u{202f}', '\''])
                .filter(|_| !cell.ends_with('W') || cell.contains(','));
            Some(plain.as_deref().unwrap_or(cell).replace(',', "."))
        }
        _ if has_only_point => None,
        Separator::Byte(b',') => ungrouped(&[',', ' ', '\u{a0}', '\u{202f}', '\'']),
        _ if cell.contains('.') || cell.matches(',').count() > 1 => ungrouped(&[',']),
        // No card draws 3 kW.
        _ if number::may_be_grouped(cell)
            && (key.unit() == Unit::Bytes || cell.starts_with("1,") || cell.starts_with("2,")) =>
        {
            None
        }
        _ => ungrouped(&[' ', '\u{a0}', '\u{202f}', '\''])
            .or_else(|| respelt(cell, Some(key), separator)),
    }
}

/// A spreadsheet's decimal comma, and its 0.0 for GPU 0.
#[inline]
pub(super) fn respelt(cell: &str, key: Option<Key>, separator: Separator) -> Option<String> {
    let marks = match key {
        Some(Key::Gpu) if cell.len() > 2 => [b',', b'.'],
        None | Some(Key::Throttle) if separator == Separator::Gap => return None,
        _ if separator == Separator::Byte(b',') || key.is_some_and(|key| !is_lesser(key)) => {
            return None;
        }
        _ => [b','; 2],
    };
    let (whole, rest) =
        cell.split_at_checked(cell.bytes().position(|byte| !byte.is_ascii_digit())?)?;
    let fraction = rest.strip_prefix(marks.map(char::from))?;
    match (
        Some((whole, fraction)).filter(|_| is_digits(whole) && is_digits(fraction))?,
        key,
    ) {
        ((whole, "0" | "00"), Some(Key::Gpu)) => Some(whole.into()),
        (_, Some(Key::Gpu)) => None,
        ((whole, fraction), _) => Some(format!("{whole}.{fraction}")),
    }
}
