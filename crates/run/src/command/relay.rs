//! What the two ways to pass signals on have in common.

use std::process::ExitStatus;

use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

pub(super) type Signals = SignalsInfo<WithRawSiginfo>;

/// Passes on to a running command the signals that this process gets.
pub(super) trait Relay {
    /// Waits for signals, of which SIGCHLD is one, and deals with them.
    fn wait(&mut self, signals: &mut Signals);

    /// Called once, when the command has ended.
    fn finish(&mut self, _status: ExitStatus) {}
}
