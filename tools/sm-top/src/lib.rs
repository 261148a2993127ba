//! sm-top: the live picture.

mod board;
mod columns;
mod feed;
mod options;
mod process_list;
mod screen;
mod table;
mod view;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use gputools_core::os::{self, HeldMessages};
use gputools_core::{Error, Result};

use feed::Feed;
use options::Options;
use screen::Screen;
use view::View;

/// The least time between two pictures, as a fleet's lines may come without a break.
const LEAST_PAUSE: Duration = Duration::from_millis(250);
/// For this long after the start, each change is drawn at once.
const EAGER: Duration = Duration::from_millis(300);
/// The longest time between two pictures, as a row can go stale with no new reading.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub fn run() -> Result<()> {
    let Options { source, common } = Options::read()?;
    let mut view = View::new(&common)?;
    if !io::stdout().is_terminal() {
        return Err(Error::usage(
            "standard output is no terminal; use sm-active -d 1s | sm-effective",
        ));
    }
    let messages = HeldMessages::start();
    let feed = Feed::start(source, &common)?;
    let failure = |error: io::Error| Error::io("cannot use the terminal", &error);
    let mut screen = Screen::open().map_err(failure)?;
    // When the picture was drawn, and how many readings there had been.
    let (mut drawn, start) = (None, Instant::now());
    while !os::signalled() {
        let (mut board, is_eager) = (feed.board(), start.elapsed() < EAGER);
        if let Some(error) = board.failure.take() {
            return Err(error);
        }
        let is_due = |(when, news): (Instant, u64)| match news == board.news {
            true => when.elapsed() >= LONGEST_PAUSE,
            false => when.elapsed() >= LEAST_PAUSE || is_eager,
        };
        let news = board.news;
        let picture = drawn.is_none_or(is_due).then(|| board.picture());
        drop(board);
        if let Some(picture) = picture {
            screen
                .draw(|frame| view.draw(frame, picture, messages.latest()))
                .map_err(failure)?;
            drawn = Some((Instant::now(), news));
        }
        let patience = Duration::from_millis(if is_eager { 4 } else { 200 });
        if let Some(event) = screen.event(patience).map_err(failure)? {
            if !view.obey(&event) {
                break;
            }
            drawn = None;
        }
    }
    Ok(())
}
