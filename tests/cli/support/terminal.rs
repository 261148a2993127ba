//! tmux, which is a real terminal that can be asked what it shows.

use super::{Machine, eventually};

pub struct Terminal(Machine);

impl Terminal {
    /// An interactive shell of 80 by 24, into which `command` is typed.
    pub fn open(machine: Machine, command: &str) -> Self {
        let terminal = Self(machine.file("command", command));
        terminal.tmux(
            "-f /dev/null new -d -x 80 -y 24 'env PS1=ready: bash --norc' \\; set status off",
        );
        terminal.shows("ready:");
        terminal.tmux("send \"stty -g >modes; $(cat command)\" Enter");
        terminal
    }

    pub fn tmux(&self, command: &str) -> String {
        self.0
            .run(&format!("LANG=C.UTF-8 tmux -S socket {command}"))
            .ok()
    }

    /// Waits for these words, whatever the spaces between them. Gives the screen.
    #[track_caller]
    pub fn shows(&self, words: &str) -> String {
        let mut screen = String::new();
        for _ in 0..600 {
            screen = self.tmux("capture-pane -p");
            if screen
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .contains(words)
            {
                return screen;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("never {words:?}, but\n{screen}");
    }

    /// Suspends a full-screen program that shows these words, and brings it back.
    #[track_caller]
    pub fn suspend_and_continue(&self, words: &str) {
        self.shows(words);
        self.tmux("send C-z");
        self.shows("Stopped");
        self.is_given_back(148);
        self.tmux("send fg Enter");
        self.shows(words);
    }

    /// The shell has its screen, cursor and modes back. Gives it the last status.
    #[track_caller]
    pub fn is_given_back(&self, status: u8) {
        eventually("the main screen", || {
            self.tmux("display -p '#{alternate_on}#{cursor_flag}'") == "01\n"
        });
        self.tmux("send 'last=$?; clear; stty -g | cmp - modes && echo status=$last.' Enter");
        self.shows(&format!("status={status}."));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.run("tmux -S socket kill-server");
    }
}
