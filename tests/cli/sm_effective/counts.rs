//! Where the SM count comes from.

use crate::support::Machine;

#[test]
fn sms_then_the_record_then_counts_then_this_machine() {
    let machine = Machine::new("mixed").file("counts", "gpu=1 sms=20\ngpu=2 sms=30");
    let input = "gpu=1 sms=10 active=1\ngpu=2 active=1\ngpu=3 sms=NA active=1";
    let gives = |options: &str, expected| {
        machine
            .feed(input, &format!("sm-effective -o sms {options} | xargs"))
            .gives(expected)
    };
    gives("--sms 7", "7 7 7");
    gives("--counts counts", "10 30 170");
    gives("", "10 108 170");
    machine
        .run("sm-effective --sms 1 --counts counts")
        .fails(2, "does not go with");
}

#[test]
fn counts_in_any_format_match_on_uuid_or_on_host_and_gpu() {
    let input = "host=b gpu=0 active=1\nhost=x gpu=9 uuid=GPU-A0 active=1\ngpu=1 active=1";
    for counts in [
        "host=a gpu=0 sms=40 uuid=GPU-a0\nhost=b gpu=0 sms=108 uuid=GPU-b0\nhost=b gpu=1 sms=80 uuid=GPU-b1",
        "host,gpu,sms,uuid\na,0,40,GPU-a0\nb,0,108,GPU-b0\nb,1,80,GPU-b1",
        "a: gpu=0 sms=40 uuid=GPU-a0\nb: gpu=0 sms=108\nb: {\"gpu\":\"1\",\"sms\":80}",
    ] {
        let machine = Machine::without_driver().file("counts", counts);
        let script = "sm-effective --counts counts -o sms | xargs";
        machine.feed(input, script).gives("108 40 80");
        for unknown in [
            "gpu=0 active=1",
            "host=c gpu=0 active=1",
            "host=a gpu=0 uuid=GPU-new active=1",
        ] {
            machine
                .feed(unknown, "sm-effective --counts counts")
                .fails(3, "no SM count");
        }
    }
}

#[test]
fn counts_that_disagree_do_not_fall_back_on_this_machine() {
    let machine =
        Machine::new("mixed").file("counts", "host=a gpu=0 sms=132\nhost=b gpu=0 sms=108");
    machine
        .feed("gpu=0 active=1", "sm-effective --counts counts")
        .fails(3, "several lines of --counts");
}

#[test]
fn a_faulty_counts_file_stops_the_run() {
    for (counts, words) in [
        (
            "gpu=0 sms=40\ngpu=0 sms=108",
            "counts:2: an earlier line gives this GPU 40 SMs",
        ),
        ("gpu=0 sms=many", "counts:1: sms 'many'"),
        ("", "no SM count in it"),
    ] {
        let machine = Machine::without_driver()
            .file("counts", counts)
            .file("log", "gpu=0 active=1");
        machine
            .run("sm-effective --counts counts log")
            .fails(1, words);
    }
}

#[test]
fn this_machines_counts_serve_only_its_own_gpus() {
    let machine = Machine::new("mixed");
    let sms =
        |input: &str, options: &str| machine.feed(input, &format!("sm-effective -o sms {options}"));
    sms(
        "host=far gpu=0 uuid=GPU-ab020000-0000-0000-0000-000000000000 active=1",
        "",
    )
    .gives("108");
    machine
        .run("echo host=$HOSTNAME gpu=5 active=1 | sm-effective -o sms")
        .gives("82");
    sms("0.5", "-i 2,4").gives("108");
    sms("0.5", "").fails(3, "GPUs differ");
    sms("gpu=0 uuid=GPU-ffff active=1", "").fails(3, "no GPU GPU-ffff here");
    sms("gpu=0 active=1", "-i 0-99").gives("40");
    machine
        .feed("gpu=0 active=1", "CUDA_VISIBLE_DEVICES=0 sm-effective")
        .fails(3, "hidden by");
    sms("host=far gpu=0 active=1\nhost=far gpu=0 active=1", "")
        .fails(3, "GPU 0 of far: that is another machine");
    assert_eq!(
        sms("gpu=0 active=1\ngpu=9 active=1", "").says(1, "GPU 9"),
        "40\n"
    );
}

#[test]
fn for_a_regular_file_it_says_once_whose_counts_they_are() {
    let machine = Machine::new("h100").file("log", "gpu=0 active=1\ngpu=0 active=0.5");
    let output = machine
        .run("sm-effective -o effective log")
        .says(0, "this machine's are used");
    assert_eq!(output, "132.00\n66.00\n");
}
