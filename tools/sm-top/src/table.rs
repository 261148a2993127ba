//! Fits the table of GPUs to the width of the screen.

use gputools_core::Key;
use gputools_core::record::Field;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::board::GpuRow;
use crate::columns::{Column, Width};

#[rustfmt::skip]
const DROPPED_FIRST: [&str; 9] = ["job", "dram", "tensor", "power", "history", "name", "temperature", "memory", "bar"];

/// Columns, each with its width.
pub type Fitted = Vec<(&'static Field<Column>, usize)>;

/// The `columns` that fit a screen of this `width`. A column that would tell nothing is left out, unless the user has `named` it.
pub fn fitted(
    columns: &[&'static Field<Column>],
    named: &[String],
    rows: &[GpuRow],
    width: usize,
) -> Fitted {
    let hosts = || rows.iter().map(|(names, _)| names.name(0));
    let gpus = || rows.iter().map(|(_, gpu)| gpu);
    let has_text = |key| gpus().any(|gpu| !gpu.status.text(key).is_empty());
    let tells = |field: &Field<Column>| match field.name {
        "host" => hosts().min() != hosts().max(),
        "job" => width >= 100 && has_text(Key::Job),
        "name" => has_text(Key::Name),
        "temperature" => gpus().any(|gpu| gpu.get(Key::Temperature).is_some()),
        _ => true,
    };
    let least = |column: &Column| match column.width {
        Width::Fixed(width) | Width::Spare(width, _) => width,
        Width::Text(most) => {
            let texts = rows.iter().map(|row| (column.text)(row, most));
            let longest = texts.map(|text| Span::raw(text).width()).max();
            longest.unwrap_or(0).clamp(column.title.len(), most)
        }
    };
    let shown = columns.iter().filter(|field| {
        tells(field)
            || named
                .iter()
                .any(|name| name.eq_ignore_ascii_case(field.name))
    });
    let mut fitted: Vec<_> = shown.map(|&field| (field, least(&field.get))).collect();
    let used = |fitted: &[(_, usize)]| {
        let with_gaps: usize = fitted.iter().map(|(_, width)| width + 1).sum();
        with_gaps.saturating_sub(1)
    };
    // The longest name gives way first, and then the columns that matter least.
    while used(&fitted) > width {
        let names = fitted
            .iter_mut()
            .filter(|(field, width)| matches!(field.get.width, Width::Text(_)) && *width > 8);
        if let Some((_, width)) = names.max_by_key(|(_, width)| *width) {
            *width -= 1;
            continue;
        }
        let place = |name: &str| fitted.iter().position(|(field, _)| field.name == name);
        let least = DROPPED_FIRST.into_iter().find_map(place);
        fitted.remove(least.unwrap_or(fitted.len() - 1));
    }
    for _ in 0..width - used(&fitted) {
        let growing = fitted.iter_mut().filter(
            |(field, width)| matches!(field.get.width, Width::Spare(_, most) if *width < most),
        );
        if let Some((_, width)) = growing.min_by_key(|(_, width)| *width) {
            *width += 1;
        }
    }
    fitted
}

pub fn draw_cells(
    frame: &mut Frame<'_>,
    line: Rect,
    columns: &[(&Field<Column>, usize)],
    text: impl Fn(&Field<Column>, usize) -> Line<'static>,
) {
    let mut x = line.x;
    for &(field, width) in columns {
        let cell = Rect::new(x, line.y, width as u16, 1);
        frame.render_widget(text(field, width).alignment(field.get.align), cell);
        x = cell.right().saturating_add(1);
    }
}

/// Shortens a text to `width`. The ends of a name tell more than its middle, as in gpu-rack3-node17.
pub fn cut(text: String, width: usize) -> String {
    let (count, head) = (text.chars().count(), width.saturating_sub(1) / 3);
    if count <= width {
        return text;
    }
    let tail = text.chars().skip(count + head + 1 - width);
    text.chars()
        .take(head)
        .chain(['\u{2026}'])
        .chain(tail)
        .collect()
}
