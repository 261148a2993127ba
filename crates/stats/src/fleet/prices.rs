//! What an hour of each card costs.

use std::str::FromStr;

/// One value of `--price`: `[MODEL=]AMOUNT`.
#[derive(Clone)]
pub struct Price {
    /// The words that a card's name must have. With none, the price is for every card.
    words: Vec<String>,
    millionths: u64,
    /// As the user has written it.
    pub(super) text: String,
}

/// `A100-SXM4-80GB` is three words, and `A10` is not one of them.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (model, amount) = text.rsplit_once('=').unwrap_or(("", text));
        let amount = amount
            .trim()
            .parse()
            .ok()
            .filter(|amount| (0.0..=1e9).contains(amount));
        let amount: f64 =
            amount.ok_or("write the price of a GPU-hour as 2.5 or H100=2.5, with no currency")?;
        Ok(Self {
            text: text.into(),
            words: words(model),
            millionths: (amount * 1e6).round() as u64,
        })
    }
}

impl Price {
    pub(super) fn fits(&self, card: &str) -> bool {
        // A MIG device has the price of its card, and its profile's `40gb` is not the card's size.
        let own = words(card.split(" MIG ").next().unwrap_or(card));
        self.words.iter().all(|word| own.contains(word))
    }
}

/// In millionths. Of the prices that fit the card's name, the one with the most words counts, and of those the last.
pub(super) fn price_of(prices: &[Price], card: &str) -> Option<u64> {
    let fitting = prices.iter().filter(|price| price.fits(card));
    Some(fitting.max_by_key(|price| price.words.len())?.millionths)
}
