//! What the screen shows of the board, and the keys that change that.

use std::cmp::Ordering;
use std::env;

use gputools_core::cli::Common;
use gputools_core::record::Field;
use gputools_core::text::printable;
use gputools_core::{Key, Result};
use gputools_gpu::client::ProcessRow;
use ratatui::Frame;
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use crate::board::{Gpu, GpuRow, Picture, State};
use crate::columns::{COLUMNS, Column};
use crate::{process_list, table};

type Order = fn(&GpuRow, &GpuRow) -> Ordering;

fn most_first(a: &GpuRow, b: &GpuRow, get: fn(&Gpu) -> Option<f64>) -> Ordering {
    get(&b.1)
        .unwrap_or(-1.0)
        .total_cmp(&get(&a.1).unwrap_or(-1.0))
}

#[rustfmt::skip]
const ORDERS: [(&str, Order); 5] = [
    ("name", |_, _| Ordering::Equal),
    ("waste", |a, b| a.1.state.cmp(&b.1.state).then(most_first(b, a, |gpu| gpu.get(Key::Active).or(gpu.get(Key::Busy))))),
    ("SMs", |a, b| most_first(a, b, |gpu| gpu.status.reading.effective())),
    ("memory", |a, b| most_first(a, b, |gpu| gpu.get(Key::MemoryUsed))),
    ("user", |a, b| (a.1.status.text(Key::User).is_empty(), a.1.status.text(Key::User)).cmp(&(b.1.status.text(Key::User).is_empty(), b.1.status.text(Key::User)))),
];

#[derive(Default)]
pub struct View {
    columns: Vec<&'static Field<Column>>,
    /// The columns that `-o` names. They are shown even if they tell nothing.
    named: Vec<String>,
    has_header: bool,
    has_colour: bool,
    order: usize,
    is_reversed: bool,
    filter: String,
    is_typing: bool,
    shows_processes: bool,
    /// The first row that is shown, and how many fit.
    top: usize,
    page: usize,
}

impl View {
    pub fn new(common: &Common) -> Result<Self> {
        Ok(Self {
            columns: common.fields(COLUMNS, &[])?,
            named: common.named_fields().to_vec(),
            has_header: common.has_header(),
            has_colour: env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            shows_processes: true,
            page: 1,
            ..Self::default()
        })
    }

    /// Acts on a key. False if the user wants to quit.
    pub fn obey(&mut self, event: &Event) -> bool {
        let Event::Key(key) = event else {
            return true;
        };
        match (key.code, self.is_typing) {
            (KeyCode::Char(letter), true) if !key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.filter.push(letter)
            }
            (KeyCode::Backspace | KeyCode::Char('h'), true) => drop(self.filter.pop()),
            (KeyCode::Enter | KeyCode::Char('j'), true) => self.is_typing = false,
            (KeyCode::Esc, _) => (self.filter, self.is_typing) = (String::new(), false),
            (KeyCode::Char('/'), _) => {
                (self.filter, self.is_typing, self.top) = (String::new(), true, 0)
            }
            (KeyCode::Char('q'), false) => return false,
            (KeyCode::Char('s'), _) => {
                (self.order, self.top) = ((self.order + 1) % ORDERS.len(), 0)
            }
            (KeyCode::Char('p'), _) => self.shows_processes = !self.shows_processes,
            (KeyCode::Char('r'), _) => (self.is_reversed, self.top) = (!self.is_reversed, 0),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.top = self.top.saturating_add(1),
            (KeyCode::Up | KeyCode::Char('k'), _) => self.top = self.top.saturating_sub(1),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => {
                self.top = self.top.saturating_add(self.page)
            }
            (KeyCode::PageUp, _) => self.top = self.top.saturating_sub(self.page),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.top = 0,
            (KeyCode::End | KeyCode::Char('G'), _) => self.top = usize::MAX,
            _ => {}
        }
        true
    }

    fn style(&self, state: State) -> Style {
        let colour = match state {
            State::Works => Color::Cyan,
            State::Busy => Color::Green,
            State::Thin => Color::Yellow,
            State::Stalled | State::Held => Color::LightRed,
            State::Down | State::Stale => Color::Magenta,
            State::Idle | State::New => Color::Reset,
        };
        let mut style = Style::new();
        style.fg = self.has_colour.then_some(colour);
        match state {
            State::Stalled | State::Held => style.bold(),
            _ => style,
        }
    }

    /// Counts the GPUs in each state. If `is_brief`, the words in brackets are left out.
    fn summary(&self, rows: &[GpuRow], is_brief: bool) -> Line<'static> {
        let count = |&(state, _, words): &(State, _, &str)| {
            let brief = words.split(" (").next().filter(|_| is_brief);
            let words = brief.unwrap_or(words);
            let count = rows.iter().filter(|(_, gpu)| gpu.state == state).count();
            (count > 0).then(|| Span::styled(format!("  {count} {words}"), self.style(state)))
        };
        let all = match rows.len() {
            0 if self.filter.is_empty() => "waiting for readings".into(),
            1 => "1 GPU:".into(),
            count => format!("{count} GPUs:"),
        };
        let throttled = rows.iter().filter(|(_, gpu)| gpu.is_throttled()).count();
        [Span::styled(all, Style::new().bold())]
            .into_iter()
            .chain(State::ALL.iter().filter_map(count))
            .chain((throttled > 0).then(|| format!("  {throttled} throttled (!)").into()))
            .collect()
    }

    fn passes_filter(&self, text: &str) -> bool {
        let (text, wanted) = (text.to_lowercase(), self.filter.to_lowercase());
        wanted.split(' ').all(|word| text.contains(word))
    }

    /// Filters and sorts the GPUs, and gives the holders that go with them. A GPU also passes the filter through one of its holders.
    fn choose<'a>(&self, rows: &mut Vec<GpuRow>, holders: &'a [ProcessRow]) -> Vec<&'a ProcessRow> {
        let (_, compare) = self.order();
        rows.sort_by(compare);
        if self.is_reversed {
            rows.reverse();
        }
        let mut chosen = Vec::new();
        rows.retain(|(key, gpu)| {
            let (status, earlier) = (&gpu.status, chosen.len());
            let throttled = if gpu.is_throttled() { "throttled" } else { "" };
            let words = [key.name(0), key.name(1), gpu.state.word(), throttled].join(" ");
            let own = holders
                .iter()
                .filter(|holder| holder.gpu.label().to_string() == key.name(1));
            chosen.extend(own.filter(|holder| {
                self.filter.is_empty()
                    || self.passes_filter(&format!("{words} {}", process_list::words(holder)))
            }));
            chosen.len() > earlier
                || self.passes_filter(&format!(
                    "{words} {} {}",
                    status.text(Key::User),
                    status.text(Key::Job)
                ))
        });
        chosen
    }

    fn order(&self) -> (&'static str, Order) {
        ORDERS.get(self.order).copied().unwrap_or(ORDERS[0])
    }

    fn keys(&self, has_processes: bool, place: &str) -> String {
        let (filter, (order, _)) = (printable(&self.filter), self.order());
        if self.is_typing {
            return format!("filter: {filter}_   Enter keep  Esc clear");
        }
        let processes = if has_processes { "p processes  " } else { "" };
        let colon = if filter.is_empty() { "" } else { ": " };
        format!(
            "q quit  \u{2191}\u{2193} scroll  s sort: {order}  r reverse  {processes}/ filter{colon}{filter}{place}"
        )
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, picture: Picture, message: Option<String>) {
        let Picture {
            mut rows,
            holders,
            has_ended,
        } = picture;
        let ended = has_ended.then(|| "the input has ended".into());
        let message = message.map(|message| printable(&message).into());
        let note = Vec::<String>::from_iter(ended.into_iter().chain(message)).join("; ");
        // ratatui's Layout and Table solve for their sizes, which takes most of a picture's time.
        let (area, mut lines) = (frame.area(), frame.area().rows());
        let (head, foot) = (lines.next(), lines.next_back());
        let above_foot = (!note.is_empty()).then(|| lines.next_back()).flatten();
        let titles = self.has_header.then(|| lines.next()).flatten();
        let columns = table::fitted(&self.columns, &self.named, &rows, area.width.into());
        let mut listed = self.choose(&mut rows, holders.as_deref().unwrap_or_default());
        listed.retain(|_| self.shows_processes);

        let mut body: Vec<Rect> = lines.collect();
        let mut list = body
            .split_off(lines_for_gpus(body.len(), rows.len(), listed.len()))
            .into_iter();
        let (_gap, list_titles) = (list.next(), list.next());
        // Scrolling goes through the GPUs first, and then through the processes.
        let hidden_gpus = rows.len().saturating_sub(body.len());
        let hidden_holders = list_titles.map_or(0, |_| listed.len().saturating_sub(list.len()));
        self.page = match hidden_gpus {
            0 => list.len().max(1),
            _ => body.len().max(1),
        };
        self.top = self.top.min(hidden_gpus + hidden_holders);
        let first_gpu = self.top.min(hidden_gpus);
        let first_holder = self.top.saturating_sub(hidden_gpus);
        let keys = self.keys(holders.is_some(), &place(first_gpu, body.len(), rows.len()));

        if let Some(line) = titles {
            frame.buffer_mut().set_style(line, Style::new().reversed());
            table::draw_cells(frame, line, &columns, |field, _| field.get.title.into());
        }
        for (row, line) in rows.iter().skip(first_gpu).zip(body) {
            table::draw_cells(frame, line, &columns, |field, width| {
                let is_coloured =
                    ["state", "bar", "effective", "history", "user"].contains(&field.name);
                let style = is_coloured.then(|| self.style(row.1.state));
                let text = table::cut((field.get.text)(row, width), width);
                Line::styled(text, style.unwrap_or_default())
            });
        }
        if let Some(line) = list_titles {
            let (titles, texts) = process_list::lines(&listed);
            let place = place(first_holder, list.len(), listed.len());
            let room = usize::from(line.width).saturating_sub(place.len());
            let titles: String = titles.chars().take(room).chain(place.chars()).collect();
            frame.render_widget(Line::styled(titles, Style::new().reversed()), line);
            for (text, line) in texts.into_iter().skip(first_holder).zip(list) {
                frame.render_widget(Line::raw(text), line);
            }
        }
        let is_brief = self.summary(&rows, false).width() > area.width.into();
        for (text, line) in [
            (self.summary(&rows, is_brief), head),
            (Line::raw(note), above_foot),
            (Line::styled(keys, Style::new().reversed()), foot),
        ] {
            frame.render_widget(text, line.unwrap_or_default());
        }
    }
}

/// How many of the lines go to the GPUs. The processes get the rest, and at least a third if they need it.
fn lines_for_gpus(lines: usize, gpus: usize, holders: usize) -> usize {
    /// A blank line and the titles.
    const ABOVE_HOLDERS: usize = 2;
    let for_list = lines.saturating_sub(gpus).max(lines / 3);
    match holders > 0 && for_list > ABOVE_HOLDERS {
        true => gpus.min(lines - for_list.min(holders + ABOVE_HOLDERS)),
        false => lines,
    }
}

/// Which of the rows are shown, unless all are.
fn place(first: usize, shown: usize, all: usize) -> String {
    match all > shown {
        true => format!("  {}-{} of {all}", first + 1, first + shown),
        false => String::new(),
    }
}
