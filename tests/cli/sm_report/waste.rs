//! Held, unopened and unused time, its cost, and `--sort`.

use super::{START, hour, report};

const FIELDS: &str =
    "held_hours,unopened_hours,unused_hours,held_idle_hours,cost,idle_cost,unused_cost";

#[test]
fn the_sums_match_a_calculation_of_their_own_and_groups_add_up_to_the_total() {
    let mut random = fastrand::Rng::with_seed(20);
    let (mut log, mut sums) = (String::new(), [[0.0; 7]; 4]);
    for (gpu, name, price) in [
        (0, "NVIDIA H100 80GB HBM3", 2.5),
        (1, "NVIDIA A10", 0.75),
        (2, "NVIDIA A100-SXM4-40GB", 1.25),
    ] {
        let mut time = START;
        for _ in 0..300 {
            let (window, account) = (random.u64(1..600), random.usize(..4));
            let processes = if account == 0 { 0 } else { random.u8(..3) };
            let share = if processes > 0 && random.bool() {
                f64::from(random.u8(2..=100)) / 100.0
            } else {
                0.0
            };
            let load = if gpu == 1 {
                format!("active=NA busy={share}")
            } else {
                format!("active={share}")
            };
            let holder = if account == 0 {
                "0 account=\"\"".into()
            } else {
                format!("1 account=a{account}")
            };
            time += window;
            log += &format!(
                "time={time} host=a gpu={gpu} window={window} sms=100 name=\"{name}\" {load} processes={processes} allocated={holder}\n"
            );
            let held = if account == 0 {
                0.0
            } else {
                window as f64 / 3600.0
            };
            let (unused, idle) = (held * (1.0 - share), held * f64::from(share == 0.0));
            let own = [
                held,
                held * f64::from(processes == 0),
                unused,
                idle,
                held * price,
                idle * price,
                unused * price,
            ];
            sums[account]
                .iter_mut()
                .zip(own)
                .for_each(|(sum, own)| *sum += own);
        }
    }
    let rows = |by: &str| -> Vec<Vec<f64>> {
        let options =
            format!("--by {by} --price 0.75 --price a100=1.25 --price 'H100 80GB=2.5' -o {FIELDS}");
        let output = report(&log, &options).ignoring("has SM activity").ok();
        output
            .lines()
            .map(|line| line.split('\t').map(|cell| cell.parse().unwrap()).collect())
            .collect()
    };
    let (groups, total) = (rows("account"), rows("all"));
    for column in 0..7 {
        for (group, sum) in groups.iter().zip(sums) {
            assert!(
                (group[column] - sum[column]).abs() < 1e-3,
                "{group:?} for {sum:?}"
            );
        }
        let added: f64 = groups.iter().map(|group| group[column]).sum();
        assert!(groups.len() == 4 && (added - total[0][column]).abs() < 1e-3);
    }
}

fn two_users() -> String {
    [
        hour(
            1.0,
            "host=a gpu=0 sms=132 active=0.01 name=H100 processes=1 user=thin power=500",
        ),
        hour(
            2.0,
            "host=a gpu=0 sms=132 active=0.01 name=H100 processes=1 user=thin power=500",
        ),
        hour(
            2.0,
            "host=a gpu=1 sms=40 active=0.75 name=T4 processes=1 user=heavy power=50",
        ),
    ]
    .concat()
}

#[test]
fn thin_use_comes_first_by_unused_hours_and_a_group_has_its_own_span() {
    report(two_users(), "--by user --sort unused_hours -o user,unused_hours,held_idle_hours,unopened_hours,first,last").gives(
        "thin\t1.9800\t0.0000\tNA\t2026-06-01T00:00:00.000Z\t2026-06-01T02:00:00.000Z\n\
         heavy\t0.2500\t0.0000\tNA\t2026-06-01T01:00:00.000Z\t2026-06-01T02:00:00.000Z",
    );
    report(
        two_users(),
        "--by user --sort energy -o user,energy --human",
    )
    .gives("user      energy\nthin     1.00kWh\nheavy  0.0500kWh");
}

#[test]
fn a_card_with_no_price_costs_na_and_a_bad_option_is_refused() {
    let costs = report(
        two_users(),
        "--by user --price H100=2 --sort cost -o user,cost",
    )
    .says(0, "no --price fits the card T4");
    assert_eq!(costs, "thin\t4.0000\nheavy\tNA\n");
    assert_eq!(
        report(two_users(), "--by all -o cost").says(0, "without a --price"),
        "NA\n"
    );
    for price in ["'$2'", "2,5", "-1", "H100=", "nan"] {
        report(two_users(), &format!("--price={price}")).fails(2, "with no currency");
    }
    report(two_users(), "--sort waste").fails(2, "no such field");
}
