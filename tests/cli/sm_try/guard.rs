//! The guard of the user's files. The fake driver keeps its state in /dev/shm here, where a guarded command can write.

use std::path::Path;

use super::{TWO_IN_TURNS, has_figures};
use crate::support::{Machine, Outcome, side_by_side};

const DENY: &str = "$ROOT/tests/cli/support/deny";
/// An ordinary user, also if the tests run as root. It has a user namespace of its own, in which it owns our files.
const AS_USER: &str = "unshare --map-user 1000 --map-group 1000";

/// Runs sm-try in a project's folder, beside a home and a folder of data. All three must stay as they are, but for `changed`.
fn guarded(wrapper: &str, options: &str, script: &str, changed: &str) -> Outcome {
    let machine = Machine::within(Path::new("/dev/shm"), "h100")
        .with_mps()
        .with_jobs()
        .file("copy", script);
    let disk = tempfile::Builder::new().prefix("a, b:").tempdir().unwrap();
    let run = |script: &str| machine.run(&format!("cd '{}' && {script}", disk.path().display()));
    run("mkdir -p project/old home data tmp; echo weights >project/model; echo rows >data/set; ln -s ../data project/link").ok();
    let list = || run("find . -printf '%p %m\\n' | sort; find . -type f | sort | xargs cksum").ok();
    let before = list();
    let outcome = run(&format!(
        "export HOME=$PWD/home TMPDIR=$PWD/tmp; cd project; {wrapper} sm-try {options} -- sh -e $LD_LIBRARY_PATH/copy"
    ));
    run(&format!(
        "for file in {changed}; do rm -r $file || exit; done"
    ))
    .ok();
    assert_eq!(list(), before, "{outcome:#?}");
    outcome
}

#[test]
#[ignore = "needs user namespaces"]
fn each_copy_saves_in_a_layer_of_its_own() {
    let script = "grep -q weights model; test ! -e mine; echo $$ >mine; echo new >model; chmod 0 model; rm -r old; mkdir old
                  job busy=0.2 work=2.6; grep -qx $$ mine";
    let cases = [
        ("", "timeslice"),
        (AS_USER, "timeslice"),
        (AS_USER, "mps-open"),
    ];
    side_by_side(cases, |(wrapper, way)| {
        has_figures(
            &guarded(wrapper, &format!("--share {way} --copies 2"), script, ""),
            "slowdown",
            &[1.0],
        );
    });
}

#[test]
#[ignore = "needs user namespaces and Landlock"]
fn a_write_elsewhere_is_refused_and_the_message_names_the_option() {
    let landlock = format!("{DENY} unshare");
    let cases = [
        ("", "echo >$HOME/result"),
        (AS_USER, "echo >link/set"),
        (AS_USER, "chmod 0 ../data/set"),
        (&format!("HF_HOME=.. {AS_USER}"), "rm ../data/set"),
        (&landlock, "echo >model"),
        (&landlock, "mv model $SM_TRY_DIR"),
        (&landlock, "rmdir old"),
        (&landlock, "mkdir $HOME/results"),
    ];
    side_by_side(cases, |(wrapper, script)| {
        let outcome = guarded(wrapper, TWO_IN_TURNS, script, "");
        assert!(
            outcome.status.code() == Some(1)
                && outcome.stderr.contains("a refused write may be why")
                && outcome.stderr.contains("--writable"),
            "{outcome:#?}"
        );
    });
}

#[test]
#[ignore = "needs user namespaces and Landlock"]
fn caches_temporary_files_and_opened_places_take_real_writes() {
    let script = "echo >$SM_TRY_DIR/a; echo >/dev/stderr; echo >$HOME/.triton/a; echo >$HF_HOME/a; echo >../data/new; echo >old/new
                  echo >>$TMPDIR/runs; [ $SM_TRY_COPIES = 1 ] || [ $(wc -l <$TMPDIR/runs) -gt 2 ]; job busy=0.2 work=2.6";
    side_by_side([AS_USER, &format!("{DENY} unshare")], |wrapper| {
        let options = "--share mps-open --copies 2 --writable link --writable old --output kept";
        let changed = "home/.triton project/hub data/new project/old/new project/kept";
        has_figures(
            &guarded(
                &format!("HF_HOME=hub/models {wrapper}"),
                options,
                script,
                changed,
            ),
            "slowdown",
            &[1.0],
        );
    });
}

#[test]
fn with_no_means_of_guarding_nothing_runs_until_the_user_opens_all() {
    let (neither, script) = (format!("{DENY} unshare,landlock"), "touch ran");
    guarded(&neither, TWO_IN_TURNS, script, "").fails(3, "give --writable /");
    guarded(
        &neither,
        &format!("{TWO_IN_TURNS} --writable /"),
        script,
        "project/ran",
    )
    .fails(1, "none of the command's own");
}
