//! What a reader of a report should know of the readings behind it.

use gputools_core::text::shortened;
use gputools_core::units::percent;

use super::ledger::Fleet;
use super::prices::Price;
use super::sharing::Sharing;
use super::strays;
use super::table::Table;

impl Fleet<'_> {
    /// `of_time` are the stage's own notes.
    pub(super) fn notes(&self, of_time: Vec<String>) -> Vec<String> {
        let (ledger, found, total) = (&self.consumer, &self.found, &self.consumer.books.total);
        let lacks_holders =
            ledger.has_idle_unknown || ledger.has_idle_unlabelled && !found.has_holder_labels;
        #[rustfmt::skip]
        let fixed = [
            (self.gpus.has_unknown_card(), "the log does not tell the card or the size of some MIG devices, so each counts as a GPU and has no price; record name and sms too"),
            (found.has_two_levels, "the log has readings of GPUs and of their MIG devices for the same time; only one level is summed"),
            ((total.time.knows_holders || found.has_holder_labels) && lacks_holders, "some idle readings do not tell of holders, so held_idle_hours may be too low"),
            (ledger.books.has_narrowed && ledger.plan.sharing == Sharing::Listed && !ledger.plan.prices.is_empty(), "the costs of a shared GPU are the chosen holders' part, but its hours are whole; --split divides both"),
            (ledger.books.tables.iter().any(Table::has_too_little_power), "energy is NA where over 5% of the time has no reading of power"),
        ];
        let mut notes = Vec::from_iter(
            fixed
                .into_iter()
                .filter(|(holds, _)| *holds)
                .map(|(_, note)| note.into()),
        );
        notes.extend(of_time);
        notes.extend(found.beyond_horizon.map(|(count, first)| {
            let (subject, object) = if count == 1 { ("reading is", "it") } else { ("readings are", "them") };
            let host = match self.gpus[first].device().host {
                "" => "the clock".into(),
                host => format!("the clock of host {}", shortened(host, 60)),
            };
            format!("{count} {subject} over a day in the future, and left out; check {host}, or give an --until that reaches {object}")
        }));
        notes.extend(
            self.span()
                .and_then(|span| strays::note(self.gpus.all.values(), span)),
        );
        notes.extend(total.sm_coverage().filter(|&share| share < 1.0).map(|share| {
            let subject = match share {
                0.0 => "the input has no SM activity".into(),
                _ => format!("only {} of the GPU time has SM activity, and the SM figures are of that", percent(share)),
            };
            format!("{subject}; a GPU without it counts as idle under 1% utilization, which the field busy shows")
        }));
        notes.extend(ledger.unpriced.iter().take(10).map(|name| match &**name {
            "" => "some readings name no card, so their costs are NA; give a --price with no model".into(),
            name => format!("no --price fits the card {name}, so its costs are NA"),
        }));
        let is_unused = |price: &&Price| {
            !ledger.cards.is_empty() && !ledger.cards.iter().any(|card| price.fits(card))
        };
        let unused = ledger.plan.prices.iter().filter(is_unused);
        notes.extend(unused.map(|price| {
            format!(
                "--price {} fits no card in the input",
                shortened(&price.text, 60)
            )
        }));
        notes
    }
}
