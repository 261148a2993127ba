//! How the page writes states, names and numbers.

use gputools_core::record::Value;
use gputools_core::text::{printable, shortened};

/// The states of a GPU, as classes of the style sheet and in words.
pub const STATES: [(&str, &str); 7] = [
    ("work", "SMs at work"),
    ("spare", "SMs unused while the GPU works"),
    ("busy", "working, SM use unknown"),
    ("held", "held idle"),
    ("idle", "idle"),
    ("other", "left out by --where"),
    ("outage", "no readings"),
];

pub fn name(text: &str, most: usize) -> String {
    shortened(&printable(text), most)
}

/// With a narrow space between thousands.
pub fn number(value: f64, decimals: u8) -> String {
    let mut text = Value::Decimal(value, decimals).to_string();
    let whole = text.find('.').unwrap_or(text.len());
    (1..whole)
        .rev()
        .filter(|at| (whole - at) % 3 == 0)
        .for_each(|at| text.insert(at, '\u{202f}'));
    text
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("NA".into(), |share| {
        format!("{}%", number(share * 100.0, 1))
    })
}

/// Large figures lose their decimals.
pub fn amount(value: Option<f64>, decimals: u8) -> String {
    value.map_or("NA".into(), |value| {
        number(value, if value >= 100.0 { 0 } else { decimals })
    })
}
