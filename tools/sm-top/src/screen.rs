//! The terminal, which is given back however the tool ends or stops.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use rustix::termios::{self, LocalModes, OptionalActions};
use signal_hook::consts::{SIGCONT, SIGQUIT, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

pub struct Screen {
    /// Its own clean-up would panic if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    signals: Signals,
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

impl Screen {
    pub fn open() -> io::Result<Self> {
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            signals: Signals::new([SIGTSTP, SIGCONT, SIGQUIT])?,
        };
        take().map(|()| screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }

    /// After any, the picture must be drawn again.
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
            let area = self.terminal.size()?.into();
            self.terminal.resize(area)?;
            event = Some(Event::FocusGained);
        }
        Ok(event)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}
