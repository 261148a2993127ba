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

/// A size or a power with no marks of thousands, and with a decimal point; `None` to take the cell as it is.
///
/// A mark parts thousands if it is a space or an apostrophe, if it comes twice or before the other mark, or if
/// it also parts the cells. Any other is decimal, unless the number may be read either way: a size such as
/// `12,345` is left with its comma, which the reader of figures takes for a doubt.
pub(super) fn plain_amount(cell: &str, key: Key, separator: Separator) -> Option<String> {
    let mut marks = cell.matches([',', '.']);
    let thousands = match (marks.next(), marks.next()) {
        (Some("."), Some(_)) => '.',
        (Some(_), Some(_)) => ',',
        (Some(","), None) if separator == Separator::Byte(b',') => ',',
        _ => ' ',
    };
    let ungrouped = number::ungrouped(cell, &[thousands, ' ', '\u{a0}', '\u{202f}', '\'']);
    let with_comma = cell.replace('.', ",");
    let digits = with_comma.trim_end_matches(|c: char| !c.is_ascii_digit());
    // A point is in doubt only among semicolons, which go with decimal commas. No card draws 3 kW.
    let is_in_doubt = number::may_be_grouped(digits)
        && (cell.contains(',') || separator == Separator::Byte(b';'))
        && (key.unit() == Unit::Bytes || cell.starts_with("1,") || cell.starts_with("2,"));
    match ungrouped {
        Some(plain) => Some(plain.replace(',', ".")),
        None if is_in_doubt => Some(with_comma),
        None => cell.contains(',').then(|| cell.replace(',', ".")),
    }
}

/// A spreadsheet's decimal comma, and its 0.0 for GPU 0.
#[inline]
pub(super) fn respelt(cell: &str, key: Option<Key>, separator: Separator) -> Option<String> {
    match key {
        Some(Key::Gpu) => return number::plain_whole(cell),
        None | Some(Key::Throttle) if separator == Separator::Gap => return None,
        _ if separator == Separator::Byte(b',') || key.is_some_and(|key| !is_lesser(key)) => {
            return None;
        }
        _ => {}
    }
    let (whole, rest) =
        cell.split_at_checked(cell.bytes().position(|byte| !byte.is_ascii_digit())?)?;
    let fraction = rest.strip_prefix(',')?;
    (is_digits(whole) && is_digits(fraction)).then(|| format!("{whole}.{fraction}"))
}
