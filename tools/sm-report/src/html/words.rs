//! How the page writes states, names and numbers.

use gputools_core::record::Value;
use gputools_core::text::{printable, shortened};
use gputools_core::units;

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
    share.map_or("NA".into(), units::percent)
}

/// How the page writes hours and money.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    /// The decimals of hours.
    pub decimals: u8,
    /// Whether the report has prices, and what their money is called.
    pub has_prices: bool,
    pub currency: Option<&'a str>,
}

impl Style<'_> {
    /// Where the greatest amount in a column is large, none of them has decimals.
    pub fn money(&self, amount: Option<f64>, greatest: Option<f64>) -> String {
        let Some(amount) = amount else {
            return "NA".into();
        };
        let figure = number(amount, if greatest >= Some(100.0) { 0 } else { 2 });
        match self.currency.map(|currency| name(currency, 12)) {
            Some(sign) if !sign.ends_with(char::is_alphanumeric) => sign + &figure,
            Some(word) => format!("{figure} {word}"),
            None => figure,
        }
    }
}

/// Large figures lose their decimals.
pub fn amount(value: Option<f64>, decimals: u8) -> String {
    value.map_or("NA".into(), |value| {
        number(value, if value >= 100.0 { 0 } else { decimals })
    })
}
