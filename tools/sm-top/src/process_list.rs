//! The lines of the list of processes.

use std::time::Duration;

use gputools_core::text::printable;
use gputools_gpu::client::ProcessRow;

use crate::table::cut;

/// The titles of the columns before the command, and whether each is aligned to the left.
#[rustfmt::skip]
const TITLES: [(&str, bool); 8] = [
    ("GPU", false), ("PID", false), ("USER", true), ("JOB", true), ("MiB", false), ("CPU", false), ("AGE", false), ("SEEN", true),
];
const WIDEST_CELL: usize = 12;

fn or_na(text: Option<impl ToString>) -> String {
    text.map_or("NA".into(), |text| printable(&text.to_string()).into())
}

/// In its two greatest units, as 3h07m.
fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86400, seconds / 3600 % 24),
    }
}

fn cells(holder: &ProcessRow) -> [String; 8] {
    [
        holder.gpu.label().to_string(),
        or_na(holder.pid()),
        or_na(holder.user.as_ref()),
        or_na(holder.process().and_then(|process| process.job.as_ref())),
        or_na(holder.client.memory.map(|memory| memory.0 >> 20)),
        or_na(holder.cores.map(|cores| format!("{:.0}%", cores * 100.0))),
        or_na(holder.process().and_then(|process| process.age()).map(age)),
        match holder.client.signs {
            Some(signs) if signs.was_named => "works",
            Some(signs) if signs.is_asleep() == Some(true) => "asleep",
            _ => "",
        }
        .into(),
    ]
}

/// Leaves out the program's folder, which would often fill the column.
fn without_folder(command: &str) -> &str {
    let program = command.split(' ').next().unwrap_or_default();
    let folder = program.rfind('/').filter(|_| program.starts_with('/'));
    folder
        .and_then(|end| command.get(end + 1..))
        .unwrap_or(command)
}

/// The words in which a filter looks.
pub fn words(holder: &ProcessRow) -> String {
    let [gpu, pid, user, job, ..] = cells(holder);
    [gpu, pid, user, job, or_na(holder.command.as_ref())].join(" ")
}

/// The line of titles, and a line for each holder.
pub fn lines(holders: &[&ProcessRow]) -> (String, Vec<String>) {
    let rows: Vec<_> = holders.iter().map(|holder| cells(holder)).collect();
    // A figure that changes its length must not move the columns.
    let mut widths =
        TITLES.map(
            |(title, is_name)| match is_name && title != "SEEN" || title == "GPU" {
                true => title.len(),
                false => 6,
            },
        );
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        if let Some(width) = widths.get_mut(column) {
            *width = cell.chars().count().clamp(*width, WIDEST_CELL);
        }
    }
    let line = |cells: [String; 8], command: String| {
        let columns = cells.into_iter().zip(widths).zip(TITLES);
        let padded = columns.map(|((cell, width), (_, is_name))| match is_name {
            true => format!("{:<width$} ", cut(cell, width)),
            false => format!("{cell:>width$} "),
        });
        padded.chain([command]).collect::<String>()
    };
    let titles = line(TITLES.map(|(title, _)| title.into()), "COMMAND".into());
    let command = |holder: &ProcessRow| or_na(holder.command.as_deref().map(without_folder));
    let rows = rows.into_iter().zip(holders);
    let lines = rows.map(|(row, holder)| line(row, command(holder)));
    (titles, lines.collect())
}
