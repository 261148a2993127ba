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
    assert!(
        page.contains("Each host, the longest idle first")
            && page.matches("class=\"end name\"").count() == 125
    );
}

#[test]
fn the_page_of_a_job_spans_that_job_in_sms_beside_its_utilization() {
    let line = |end: u32| {
        let job = if (5..7).contains(&end) { "7" } else { "8" };
        hour(
            end.into(),
            &format!("host=a gpu=0 name=H100 sms=132 active=0.25 busy=1 power=500 job={job}"),
        )
    };
    let page = report(
        (1..50).map(line).collect::<String>(),
        "-f html --where job=7 --price 3",
    )
    .ok();
    for text in [
        "from 1 Jun 2026, 04:00 UTC to 1 Jun 2026, 06:00 UTC; job=7<br>H100",
        ">SMs<",
        "<b>100.0%</b>utilization",
        "<b>1.00</b>kWh",
        "<b>1.50</b>GPU-hours unused while held<small>75.0% of the GPU time\nunused cost 4.50",
        "<b>100.0%</b>of the time has readings",
    ] {
        assert!(page.contains(text), "{text} in {page}");
    }
}

#[test]
fn the_page_of_a_fleet_ranks_its_holders_names_its_outages_and_tells_what_it_leaves_out() {
    let line = |index: u32| {
        let (end, host, gpu) = (index / 40 + 1, index % 40 / 8, index % 8);
        let keys = format!(
            "host=n{host} gpu={gpu} name=A100 sms=100 active=0.{host} user=u{host} account=a{} job={host}",
            host % 2
        );
        if (end, host) == (2, 3) {
            String::new()
        } else {
            hour(end.into(), &keys)
        }
    };
    let page = report((0..120).map(line).collect::<String>(), "-f html --price 2").ok();
    let text = page
        .split(['<', '>'])
        .step_by(2)
        .filter(|text| !text.is_empty());
    let text = text.collect::<Vec<_>>().join("|");
    for wanted in [
        "|A100|112|GPU-hours held|100.0% of the GPU time|224|total cost|",
        "No real job keeps all SMs busy",
        "cost|u0|24.00|100.0%|48.00|u1|21.60|90.0%|43.20|",
        "Account|GPU-hours|of its time|unused cost|a0|57.60|80.0%|115|a1|32.80|",
        "Held idle the longest|User|GPU-hours|of its time|idle cost|u0|24.00|100.0%|48.00|Account",
        "of its time|n3|8.00|33.3%|The figures|The table of 40 GPUs is left out",
    ] {
        assert!(text.contains(wanted), "{wanted} in {text}");
    }
}

#[test]
fn the_page_of_a_mixed_fleet_has_its_models_and_ranks_each_measure_apart() {
    let log = [
        "gpu=0 name=H100 sms=132 active=0.25 busy=0.75 user=new",
        "gpu=1 name=A100 sms=108 active=NA busy=0.75 user=old",
        "gpu=2 name=A100 sms=108 active=NA busy=0.75 user=old",
    ];
    let log = log.map(|keys| hour(1.0, keys)).concat();
    let options = "-f html --price H100=3 --price A100=1 --currency EUR --title 'June <b>'";
    let page = report(&log, options).stdout;
    let text = Vec::from_iter(
        page.split('<')
            .filter_map(|tag| tag.split_once('>'))
            .map(|(_, text)| text),
    );
    let text = Vec::from_iter(text.into_iter().filter(|text| !text.is_empty())).join("|");
    for words in [
        "|June &lt;b&gt;|3 GPUs",
        "|3.00|GPU-hours held|100.0% of the GPU time|5.00 EUR|total cost|",
        "|in the 33.3% of the GPU time that has SM figures|",
        "only 33.3% of the GPU time has SM activity",
        "|A100|2|2.00|2.00 EUR|0.00|NA|75.0%|H100|1|1.00|3.00 EUR|0.00|25.0%|75.0%|",
        "count their busy SMs|User|GPU-hours|of its time|unused cost, EUR|new|0.75|75.0%|2.25|On cards",
        "only their utilization|User|GPU-hours|of its time|unused cost, EUR|old|0.50|25.0%|0.50|",
    ] {
        assert!(text.contains(words), "{words} in {text}");
    }
    assert!(
        report(&log, "--by user --sort unused_hours")
            .stderr
            .contains("look less wasteful")
    );
    assert_eq!(report(&log, "--title June").status.code(), Some(2));
}
