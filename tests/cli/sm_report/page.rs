//! `-f html`.

use super::{hour, report};

#[test]
fn the_page_has_the_totals_and_the_worst_waste_and_needs_nothing_else() {
    let log = [
        (1.0, "active=0 user=ann job=7"),
        (2.0, "active=0.5 user=ben job=8"),
        (4.0, "active=0 user=\"\" job=\"\""),
    ];
    let page = report(
        log.map(|(end, keys)| hour(end, &format!("host=a gpu=0 sms=100 {keys}")))
            .concat(),
        "-f html",
    )
    .ok();
    for text in [
        "1 GPU, from 1 Jun 2026, 00:00 UTC to 1 Jun 2026, 04:00 UTC",
        "<b>16.7%</b>of the SM time",
        "<b>1.00</b>GPU-hours held idle",
        "<b>75.0%</b>of the time has readings",
        "<td>7 \u{b7} ann<",
        ">02:00<",
    ] {
        assert!(page.contains(text), "{text} in {page}");
    }
    assert!(
        !page.contains("<script")
            && !page.contains("http")
            && page.matches("href=").count() == page.matches("href=\"data:").count()
    );
}

#[test]
fn names_from_logs_stay_text() {
    let evil = r#""<x>\"&\u001b""#;
    let log = hour(
        1.0,
        &format!("host={evil} gpu={evil} sms=1 active=0 user={evil} job={evil}"),
    );
    for options in ["", "--by job", r#"--where $'job=<x>"&\e'"#] {
        let page = report(&log, &format!("-f html {options}")).ok();
        assert!(
            page.contains("&lt;x&gt;") && !page.contains("<x>") && !page.contains('\u{1b}'),
            "{page}"
        );
    }
}

#[test]
fn a_log_with_no_times_has_a_page_with_no_pictures() {
    let page = report("0.25", "--sms 4 -f html").ok();
    assert!(
        page.contains("<b>25.0%</b>") && page.contains("<b>NA</b>") && !page.contains("Over time")
    );
}

#[test]
fn a_thousand_gpus_over_a_month_take_under_two_megabytes() {
    let mut random = fastrand::Rng::with_seed(2);
    let line = |index: u64| {
        let (day, gpu) = (index / 1000 + 1, index % 1000);
        format!(
            "time={} window=86400 host=n{} gpu={} sms=132 active={:.2}\n",
            super::START + day * 86_400,
            gpu / 8,
            gpu % 8,
            random.f64()
        )
    };
    let page = report(
        (0..31_000).map(line).collect::<String>(),
        "-f html --by host,gpu",
    )
    .ok();
    assert!(
        page.contains("1\u{202f}000 GPUs") && page.len() < 2_000_000,
        "{}",
        page.len()
    );
}
