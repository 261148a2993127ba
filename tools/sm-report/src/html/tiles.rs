//! The totals at the top of the page.

use gputools_core::Key;
use gputools_stats::fleet::Row;
use maud::{Markup, html};

use super::words::{Style, amount, percent};

const JOULES_PER_KWH: f64 = 3.6e6;

fn tile(class: &str, figure: &str, words: &str, detail: &str) -> Markup {
    html! { div class=(class) { b { (figure) } (words) small { (detail) } } }
}

pub fn draw(total: &Row, style: Style<'_>) -> Markup {
    let (account, decimals) = (&total.account, style.decimals);
    let money = |amount| style.money(amount, amount);
    let hours = |hours| amount(hours, decimals);
    let detail = |part: Option<f64>, cost: Option<(&str, Option<f64>)>| {
        let share = part
            .zip(account.time.gpu_hours())
            .map(|(part, all)| part / all);
        let cost = cost
            .filter(|(_, cost)| cost.is_some())
            .map(|(kind, cost)| format!("\n{kind} cost {}", money(cost)));
        match share.filter(|share| share.is_finite()) {
            None => "the log does not tell".into(),
            share => format!(
                "{} of the GPU time{}",
                percent(share),
                cost.unwrap_or_default()
            ),
        }
    };
    let has_sms = account.sm_coverage() != Some(0.0);
    let of_sms = match account.sm_coverage() {
        share @ Some(..1.0) => format!(
            "in the {} of the GPU time that has SM figures",
            percent(share)
        ),
        _ => format!("{} SM-hours", hours(account.sm_hours())),
    };
    let of_utilization = match has_sms {
        true => "as nvidia-smi tells it",
        false => "SM use is unknown, and may be far less",
    };
    let (held_idle, idle) = (account.time.held_idle_hours(), account.time.idle_hours());
    let kwh = total.joules.map(|joules| joules / JOULES_PER_KWH);
    let watts = total
        .joules
        .zip(account.time.gpu_hours())
        .map(|(joules, hours)| joules / hours / 3600.0);
    html! {
        div.tiles {
            @if let held @ Some(_) = account.time.held_hours() { (tile("total", &hours(held), "GPU-hours held", &detail(held, None))) }
            @if style.has_prices {
                @let cost = account.time.cost();
                (tile("total", &money(cost), "total cost", if cost.is_some() { "of the held hours" } else { "a price or the holders are not known" }))
            }
            @if has_sms { (tile("work", &percent(account.active()), "of the SM time was used", &of_sms)) }
            @if let busy @ Some(_) = account.of(Key::Busy).mean() { (tile("busy", &percent(busy), "utilization", of_utilization)) }
            @if let unused @ Some(_) = account.time.unused_hours() {
                (tile("spare", &hours(unused), "GPU-hours unused while held", &detail(unused, Some(("unused", account.time.unused_cost())))))
            }
            (tile("held", &hours(held_idle), "GPU-hours held idle", &detail(held_idle, Some(("idle", account.time.idle_cost())))))
            @if let unopened @ Some(_) = account.time.unopened_hours() {
                (tile("held", &hours(unopened), "GPU-hours allocated, not opened", &detail(unopened, None)))
            }
            @if let stalled @ Some(_) = account.time.stalled_hours() {
                (tile("held", &hours(stalled), "GPU-hours stalled", &detail(stalled, None)))
            }
            (tile("idle", &hours(idle), "GPU-hours idle in all", &detail(idle, None)))
            @if kwh.is_some() {
                (tile("idle", &amount(kwh, decimals), "kWh", &format!("a mean of {} W for a GPU", amount(watts, 0))))
            }
            (tile("outage", &percent(total.coverage), "of the time has readings", &format!("{} GPU-hours", hours(account.time.gpu_hours()))))
        }
    }
}
