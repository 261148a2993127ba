//! An MPS daemon of our own, in a private folder.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gputools_core::os::{self, Process, Watch};
use gputools_core::text::shortened;
use gputools_core::{Error, Result};
use gputools_gpu::{MPS_FOLDER, Share, task};

use super::{Cap, Variables, cleanup};

pub(super) const PROGRAM: &str = "nvidia-cuda-mps-control";

/// The script of the [`cleanup`] shell. It starts the daemon and prints the result, and quits the daemon at the
/// end of its input. `quit` waits for the clients to end.
const CLEANUP: &str = r#"trap : HUP INT QUIT TERM PIPE
"$2" -d </dev/null >"$1/start.log" 2>&1
echo $?
read -r _
echo quit | "$2" >/dev/null 2>&1
rm -rf -- "$1""#;

const LAST_WAIT: Duration = Duration::from_secs(10);

/// Talks to the daemon.
#[derive(Clone)]
pub struct Control {
    folder: PathBuf,
    timeout: Duration,
}

/// The variables that lead a process to the daemon in `folder`.
fn folder_variables(folder: &Path) -> Variables {
    vec![
        (MPS_FOLDER, folder.into()),
        ("CUDA_MPS_LOG_DIRECTORY", folder.into()),
        // The user's environment may choose version 3, which has other commands.
        ("CUDA_MPS_PROTOCOL_VERSION", "2".into()),
    ]
}

impl Control {
    /// Sends the daemon a command, and gives the numbers in its answer.
    fn ask(&self, question: String) -> Vec<u32> {
        let mut command = Command::new(PROGRAM);
        // It runs outside this process's group, so that Ctrl-C does not reach it.
        command
            .envs(folder_variables(&self.folder))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut ask = move || {
            let (mut child, mut answer) = (command.spawn().ok()?, String::new());
            drop(writeln!(child.stdin.take()?, "{question}"));
            drop(child.stdout.take()?.read_to_string(&mut answer));
            // The wait may fail, as the child may have been reaped together with the command's orphans.
            drop(child.wait());
            Some(answer)
        };
        let answer = task::within(self.timeout, move || Ok(ask()));
        let answer = answer.ok().flatten().unwrap_or_default();
        answer
            .lines()
            .flat_map(|line| line.trim().parse())
            .collect()
    }

    /// Each client's pid, behind the pid of its server.
    pub fn clients(&self) -> Vec<(u32, u32)> {
        let clients = |server| {
            let clients = self.ask(format!("get_client_list {server}"));
            clients.into_iter().map(move |client| (server, client))
        };
        let servers = self.ask("get_server_list".into());
        servers.into_iter().flat_map(clients).collect()
    }

    /// Takes the GPU from a client, which can then be killed without harm. It tells whether that worked.
    fn terminate(&self, (server, client): (u32, u32)) -> bool {
        self.ask(format!("terminate_client {server} {client}")) == [0]
    }

    /// Takes the GPU from all clients but those in `ended`, to which it adds them.
    /// A client that is killed in mid-kernel can hang the GPU, so this comes before any signal.
    pub fn end_clients(&self, ended: &mut Vec<(u32, u32)>) {
        // A process that was loading may connect meanwhile.
        for _ in 0..3 {
            let mut clients = self.clients();
            clients.retain(|client| !ended.contains(client));
            if clients.is_empty() {
                return;
            }
            for &client in &clients {
                if !self.terminate(client) && self.clients().contains(&client) {
                    os::warn(format_args!(
                        "MPS could not end process {} safely",
                        client.1
                    ));
                }
            }
            ended.extend(clients);
        }
    }

    fn pid(&self) -> Option<u32> {
        let pid = fs::read_to_string(self.folder.join(format!("{PROGRAM}.pid"))).ok()?;
        pid.trim().parse().ok()
    }

    pub fn process(&self) -> Option<Process> {
        Process::find(self.pid()?)
    }

    /// Whether the daemon's socket exists. Without the socket, a new process silently gets the whole GPU.
    pub fn has_socket(&self) -> bool {
        self.folder.join("control").exists()
    }
}

pub struct Daemon {
    pub control: Control,
    limits: Variables,
    cleanup: Child,
}

impl Daemon {
    pub fn start(cap: &Cap, timeout: Duration) -> Result<Self> {
        let limits = cap.variables();
        // A socket's whole path has at most 107 bytes, and a batch job's TMPDIR may have more.
        let parent = Some(os::temp_folder())
            .filter(|folder| folder.is_absolute() && folder.as_os_str().len() < 50)
            .unwrap_or("/tmp".into());
        let (cleanup, folder) = cleanup::start(CLEANUP, &parent, |shell, folder| {
            shell
                .arg(PROGRAM)
                .envs(folder_variables(folder))
                .envs(limits.clone())
                .stdout(Stdio::piped());
        })?;
        let mut daemon = Self {
            control: Control { folder, timeout },
            limits,
            cleanup,
        };
        let mut status = String::new();
        if let Some(output) = &mut daemon.cleanup.stdout
            && os::readable_within(output.as_fd(), timeout)
        {
            drop(BufReader::new(output).read_line(&mut status));
        }
        match status.trim() {
            "0" => Ok(daemon),
            "127" => Err(Error::unavailable(format!(
                "cannot find {PROGRAM}; it comes with the driver, in a package such as nvidia-compute-utils"
            ))),
            _ => Err(Error::unavailable(format!(
                "the MPS daemon did not start{}",
                daemon.log_excerpt()
            ))),
        }
    }

    /// The variables that make a process its client, under its cap.
    pub fn variables(&self) -> Variables {
        [folder_variables(&self.control.folder), self.limits.clone()].concat()
    }

    /// Asks CUDA as a client under `cap` will, and gives the SMs that it gets. `cap` may be below the daemon's own.
    pub fn prove(&self, cap: &Cap) -> Result<u32> {
        let variables = [self.variables(), cap.variables()].concat();
        let with_memory = cap.memory.is_some();
        let refusal = |why: String| Error::unavailable(format!("{why}{}", self.log_excerpt()));
        let ask = move || Share::under(variables, with_memory);
        let share = task::within(self.control.timeout, ask)
            .map_err(|error| refusal(format!("MPS does not serve it: {error}")))?;
        let excess = match share.free_memory {
            _ if share.sms > cap.asked_sms => format!("{} SMs", share.sms),
            Some(free) if Some(free) > cap.memory => free.to_string(),
            _ => return Ok(share.sms),
        };
        Err(refusal(format!(
            "the limit does not hold, as CUDA still gives {excess}"
        )))
    }

    /// The pids of the daemon and its cleanup shell. Both descend from this process, as a command does.
    pub(super) fn pids(&self) -> impl Iterator<Item = u32> {
        self.control.pid().into_iter().chain([self.cleanup.id()])
    }

    /// Keeps the daemon from quitting for as long as any process has it open.
    pub(super) fn lifeline(&self) -> Stdio {
        cleanup::lifeline(&self.cleanup)
    }

    /// The folder in which its clients have to write.
    pub fn folder(&self) -> &Path {
        &self.control.folder
    }

    /// The end of the daemon's logs, to append to a message, because the logs are removed with the folder.
    fn log_excerpt(&self) -> String {
        let last = |log| {
            let text = fs::read_to_string(self.control.folder.join(log)).ok()?;
            Some(shortened(text.lines().next_back()?, 200))
        };
        let line = ["server.log", "start.log"].into_iter().find_map(last);
        line.map_or(String::new(), |line| format!("; MPS says: {line}"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let (process, until) = (self.control.process(), Instant::now() + LAST_WAIT);
        drop(self.cleanup.stdin.take());
        let output = self.cleanup.stdout.as_ref();
        if !output.is_some_and(|output| os::readable_within(output.as_fd(), LAST_WAIT)) {
            return os::warn(format_args!(
                "the MPS daemon in {} ends when its last client does",
                self.control.folder.display()
            ));
        }
        drop(process.map(|process| os::wait(Some(until), &[Watch::Ended(&process)])));
        drop(self.cleanup.wait());
        crate::reap_orphans();
    }
}
