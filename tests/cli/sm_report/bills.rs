//! Money counts once.

use fastrand::Rng;

use super::{START, hour, report};
use crate::support::Machine;

const ACCOUNTS: [&str; 4] = ["bio", "chem", "math", "physics"];

fn shared() -> String {
    [
        (1.0, "account=chem user=u1"),
        (2.0, "account=chem,physics user=u1,u2"),
        (3.0, "account=chem user=u1,u3"),
    ]
    .map(|(end, keys)| {
        hour(
            end,
            &format!("gpu=0 name=H100 sms=100 active=0.5 power=100 {keys}"),
        )
    })
    .concat()
}

#[test]
fn a_shared_hour_is_split_among_those_who_are_known_to_have_had_it() {
    let bill = |options: &str| report(shared(), &format!("--price 2 -n -f csv {options}"));
    bill("--by account --split -o account,held_hours,sm_hours,mean,energy,cost").gives(
        "chem,2.5000,125.0000,50.00,900000,5.0000\nphysics,0.5000,25.0000,50.00,180000,1.0000",
    );
    let whole = bill("--by all --where account=chem -o held_hours,cost");
    assert!(
        whole.stdout == "3.0000,5.0000\n" && whole.stderr.contains("--split divides both"),
        "{whole:#?}"
    );
    bill("--by account --where account=physics --split -o account,held_hours,cost")
        .gives("physics,0.5000,1.0000");
    // The lists are not paired, so nobody knows which of the two users is of chem.
    bill("--by user --where account=chem --split -o user,cost")
        .gives("NA,1.0000\nu1,3.0000\nu3,1.0000");
    bill("--by account,user --split -o account,user,cost")
        .gives("chem,u1,3.0000\nchem,\"u1,u2\",1.0000\nchem,u3,1.0000\nphysics,\"u1,u2\",1.0000");
}

#[test]
fn a_price_that_fits_no_card_gets_a_warning() {
    let log = shared() + &hour(1.0, "gpu=1 name=T4 sms=40 active=0.5 account=bio user=u4");
    let outcome = report(
        log,
        "--where account=chem --split --price 1 --price H100=2 --price T4=1 --price H1OO=3",
    );
    assert_eq!(
        outcome.stderr,
        "sm-report: --price H1OO=3 fits no card in the input\n"
    );
}

#[test]
fn the_costs_of_all_accounts_add_up_to_the_total() {
    for seed in 0..6 {
        let (mut random, mut log) = (Rng::with_seed(seed), String::new());
        for gpu in 0..4 {
            let mut end = START;
            for _ in 0..60 {
                let window = random.u64(1..9000);
                end += window + random.u64(..2) * random.u64(..500);
                let accounts = Vec::from_iter(ACCOUNTS.into_iter().filter(|_| random.bool()));
                log += &format!(
                    "time={end} window={window} gpu={gpu} name={} sms=100 active={:.3} processes={} account=\"{}\"\n",
                    ["H100", "T4"][gpu % 2],
                    random.f64() * f64::from(random.bool()),
                    accounts.len(),
                    accounts.join(","),
                );
            }
        }
        let machine = Machine::without_driver().file("log", log);
        let sums = |options: &str| {
            let rows = machine.run(&format!(
                "sm-report log --price H100=2501 --price T4=317 -o cost,idle_cost,unused_cost {options}"
            ));
            let figures = Vec::from_iter(
                rows.stdout
                    .split_whitespace()
                    .map(|cell| cell.parse().unwrap_or(0.0)),
            );
            [0, 1, 2].map(|column| figures.iter().skip(column).step_by(3).sum::<f64>())
        };
        let each = |options: &str| {
            let bills =
                ACCOUNTS.map(|account| sums(&format!("--where account={account} {options}")));
            [0, 1, 2].map(|column| bills.iter().map(|bill| bill[column]).sum::<f64>())
        };
        let total = sums("--by all");
        assert!(total.iter().all(|&cost| cost > 1000.0));
        for parts in [
            sums("--by account"),
            sums("--by account --split"),
            sums("--by account --split --every day"),
            each("--by all"),
            each("--by account --split"),
        ] {
            let is_near = |(part, whole): (&f64, &f64)| (part - whole).abs() < 0.1;
            assert!(
                parts.iter().zip(&total).all(is_near),
                "{seed}: {parts:?} for {total:?}"
            );
        }
    }
}
