//! Fake machines, and commands that run on them.

mod machine;
mod process;
mod terminal;

pub use machine::Machine;
pub use process::{Live, Outcome};
pub use terminal::Terminal;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub const TOOLS: [&str; 15] = [
    "gpu-allocate",
    "gpu-idle",
    "gpu-info",
    "gpu-pick",
    "gpu-ps",
    "sm-active",
    "sm-count",
    "sm-effective",
    "sm-fit",
    "sm-limit",
    "sm-load",
    "sm-report",
    "sm-time",
    "sm-top",
    "sm-try",
];

/// A command of each tool that needs GPU 0.
pub const NEEDING_A_GPU: [&str; 6] = [
    "gpu-allocate 0 1M 10ms",
    "gpu-info -i 0",
    "sm-active -i 0 -d 100ms -c 1",
    "sm-count -i 0",
    "echo 0.25 | sm-effective -i 0",
    "sm-load 0 1 10ms",
];

/// The value of an unquoted logfmt key.
#[track_caller]
pub fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let mut pairs = line
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    let found = pairs.find(|&(name, _)| name == key);
    found.unwrap_or_else(|| panic!("no {key} in {line:?}")).1
}

pub fn keys(line: &str) -> String {
    let pairs = line
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, _)| key).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("never happened: {what}");
}

pub fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/man/{page}")).unwrap()
}

/// A page's literal blocks, as a reader sees them.
pub fn examples(page: &str) -> impl Iterator<Item = String> {
    let blocks = page.split(".Bd -literal -offset 2n\n").skip(1);
    blocks.map(|block| block.split(".Ed\n").next().unwrap().replace("\\e", "\\"))
}

/// Checks cases that mostly wait, all at once.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| check(case));
        }
    });
}
