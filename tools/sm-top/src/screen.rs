//! The terminal, which is given back however the tool ends or stops.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;

use gputools_core::os;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::Rect;
use ratatui::{Frame, Terminal, TerminalOptions, Viewport};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{self, LocalModes, OptionalActions};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGQUIT, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

pub struct Screen {
    /// It is never dropped, because ratatui's clean-up would panic if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    signals: Signals,
    area: Rect,
}

/// The part of the terminal that is drawn on. Each cell takes memory, and a terminal may claim to have billions.
fn area() -> io::Result<Rect> {
    let (columns, rows) = terminal::size()?;
    Ok(Rect::new(0, 0, columns.min(1000), rows.min(500)))
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // Ctrl-C and Ctrl-Z stay signals, so that they reach the whole pipeline.
    let mut modes = termios::tcgetattr(io::stdout())?;
    modes.local_modes |= LocalModes::ISIG;
    termios::tcsetattr(io::stdout(), OptionalActions::Now, &modes)?;
    execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)
}

fn give_back() {
    drop(execute!(io::stdout(), LeaveAlternateScreen, cursor::Show));
    drop(terminal::disable_raw_mode());
}

/// Dies of SIGHUP when the terminal closes, also if that signal is ignored. The main thread
/// cannot do so, as crossterm reads a closed terminal in a loop that never returns.
fn end_with_terminal() {
    let stdout = io::stdout();
    // A hang-up is reported without being asked for.
    while poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None)
        == Err(rustix::io::Errno::INTR)
    {}
    os::exit_like(ExitStatus::from_raw(SIGHUP))
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        thread::Builder::new().spawn(end_with_terminal)?;
        let area = area()?;
        let (backend, viewport) = (CrosstermBackend::new(io::stdout()), Viewport::Fixed(area));
        let terminal = Terminal::with_options(backend, TerminalOptions { viewport })?;
        let screen = Self {
            area,
            terminal: ManuallyDrop::new(terminal),
            signals: Signals::new([SIGTSTP, SIGCONT, SIGQUIT])?,
        };
        take().map(|()| screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        let area = area()?;
        if std::mem::replace(&mut self.area, area) != area {
            self.terminal.resize(self.area)?;
        }
        self.terminal.draw(draw).map(drop)
    }

    /// Waits for a key or a change of the terminal. After any event, the picture must be drawn again.
    pub fn event(&mut self, patience: Duration) -> io::Result<Option<Event>> {
        let mut event = event::poll(patience)?.then(event::read).transpose()?;
        let mut is_spoilt = matches!(event, Some(Event::Key(key)) if key.code == KeyCode::Char('l') && key.modifiers == KeyModifiers::CONTROL);
        for signal in self.signals.pending() {
            give_back();
            if signal != SIGCONT {
                emulate_default_handler(signal)?;
            }
            take()?;
            is_spoilt = true;
        }
        if is_spoilt {
            self.terminal.resize(self.area)?;
            event = event.or(Some(Event::FocusGained));
        }
        Ok(event)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}
