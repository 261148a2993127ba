//! Commands that run side by side, each in a process group of its own. No process and no folder is left behind, however this process ends.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use gputools_core::Result;
use gputools_core::os::{self, holds_within, proc};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use super::mps::PROGRAM;
use super::{Daemon, TempFolder, cleanup};
use crate::command;

/// The script of the [`cleanup`] shell. Each line of its input lists the process groups that run. At the end of
/// its input, it ends those groups as [`ProcessGroups::end`] would, and removes the folder.
const CLEANUP: &str = r#"trap '' HUP INT QUIT TERM PIPE
exec 3>&1 4>&2 >/dev/null 2>&1
while read -r line; do groups=$line; done
if [ -n "$groups" ]; then
    for server in ${2:+$(echo get_server_list | "$2")}; do
        for client in $(echo get_client_list "$server" | "$2"); do
            echo terminate_client "$server" "$client" | "$2"
        done
    done
    kill -s TERM -- $groups
    sleep 2
    kill -s KILL -- $groups
fi
chmod -R u+rwX -- "$1"
rm -rf -- "$1""#;

/// How long a process has to end by itself, before the next step is taken.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct ProcessGroups {
    folder: PathBuf,
    cleanup: Child,
    parents_cleanup: u32,
    /// Each command's pid, and how it ended.
    members: Vec<(u32, Option<ExitStatus>)>,
    ended_clients: Vec<(u32, u32)>,
    daemon: Option<Daemon>,
}

impl ProcessGroups {
    /// If there is a `daemon`, the commands become its clients, and it ends after them. So does `parent`.
    pub fn new(daemon: Option<Daemon>, parent: &TempFolder) -> Result<Self> {
        let (cleanup, folder) = cleanup::start(CLEANUP, parent.path(), |shell, _| {
            shell
                .env("groups", "")
                .stderr(cleanup::lifeline(&parent.cleanup));
            if let Some(daemon) = &daemon {
                shell
                    .arg(PROGRAM)
                    .envs(daemon.variables())
                    .stdout(daemon.lifeline());
            }
        })?;
        Ok(Self {
            folder,
            members: Vec::new(),
            ended_clients: Vec::new(),
            parents_cleanup: parent.cleanup.id(),
            cleanup,
            daemon,
        })
    }

    /// A private folder, which is removed when the commands have ended.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn daemon(&self) -> Option<&Daemon> {
        self.daemon.as_ref()
    }

    /// Starts a command in a session of its own, so that no signal reaches it before MPS has taken its GPU.
    pub fn start(&mut self, command: Command) -> io::Result<()> {
        self.members
            .push((command::start_in_session(command)?, None));
        self.tell_cleanup();
        Ok(())
    }

    /// The index of the command that has this pid.
    pub fn place_of(&self, pid: u32) -> Option<usize> {
        self.members.iter().position(|&(own, _)| own == pid)
    }

    /// For each command, how it ended, if it has.
    pub fn statuses(&mut self) -> Vec<Option<ExitStatus>> {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let is_it =
                |(own, end): &&mut (u32, Option<_>)| end.is_none() && as_pid(*own) == Some(pid);
            if let Some(member) = self.members.iter_mut().find(is_it) {
                member.1 = Some(ExitStatus::from_raw(status.as_raw()));
                self.tell_cleanup();
            }
        }
        self.members.iter().map(|&(_, status)| status).collect()
    }

    fn tell_cleanup(&mut self) {
        // The id of a group that has emptied may be given to another process, so the cleanup shell must not keep it.
        let is_live = |&&(pid, _): &&(u32, _)| {
            as_pid(pid).is_some_and(|pid| rustix::process::test_kill_process_group(pid).is_ok())
        };
        let groups = self.members.iter().filter(is_live);
        let line: String = groups.map(|(pid, _)| format!("-{pid} ")).collect();
        if let Some(input) = &mut self.cleanup.stdin {
            drop(writeln!(input, "{line}"));
        }
    }

    /// The commands, and all that they have started.
    fn processes(&mut self) -> Vec<u32> {
        self.statuses();
        let mut spared = vec![self.cleanup.id(), self.parents_cleanup];
        spared.extend(self.daemon.iter().flat_map(Daemon::pids));
        proc::descendants(&spared)
    }

    fn is_gone_within(&mut self, grace: Duration) -> bool {
        holds_within(grace, LOOK_EVERY, || self.processes().is_empty())
    }

    /// Ends all that still runs. MPS first takes the GPU from its clients.
    pub fn end(&mut self) {
        // Workers often end just after their parent.
        if self.statuses().iter().all(Option::is_some) && self.is_gone_within(GRACE / 2) {
            return;
        }
        for signal in [Signal::TERM, Signal::KILL, Signal::KILL] {
            if let Some(daemon) = &self.daemon {
                daemon.control.end_clients(&mut self.ended_clients);
            }
            for pid in self.processes().into_iter().filter_map(as_pid) {
                let _ = kill_process(pid, signal);
            }
            if self.is_gone_within(GRACE) {
                return;
            }
        }
        os::warn("some processes of the command do not end, even by SIGKILL");
    }
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

impl Drop for ProcessGroups {
    fn drop(&mut self) {
        self.end();
        self.tell_cleanup();
        drop(self.cleanup.wait());
    }
}
