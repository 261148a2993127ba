//! The variables through which CUDA is shown GPUs, and finds an MPS daemon.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use gputools_core::card::Uuid;
use gputools_core::{Error, Result};

pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
pub const MPS_FOLDER: &str = "CUDA_MPS_PIPE_DIRECTORY";
/// A value of [`MPS_FOLDER`] at which no daemon can be.
pub const NO_MPS_FOLDER: &str = "/dev/null/none";
/// Holds a copy of [`VISIBLE_DEVICES`] if a tool has set that variable, to tell it from the user's own setting.
const CONFINED: &str = "GPUTOOLS_CONFINED";
pub(super) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const USERS_LIBRARY_PATH: &str = "GPUTOOLS_LIBRARY_PATH";

/// Whether this process is the result of a [`restart`] that has chosen its devices.
pub fn is_confined() -> bool {
    env::var_os(CONFINED).is_some_and(|ours| env::var_os(VISIBLE_DEVICES) == Some(ours))
}

/// The user's own CUDA_VISIBLE_DEVICES.
pub fn users_choice() -> Option<OsString> {
    env::var_os(VISIBLE_DEVICES).filter(|_| !is_confined())
}

/// The first MIG device that CUDA has been told to show.
pub fn first_mig_shown() -> Option<Uuid> {
    let names = env::var(VISIBLE_DEVICES).ok()?;
    let name = names.split(',').find(|name| name.starts_with("MIG-"))?;
    Some(Uuid::from_text(name.into()))
}

/// What stood before the program's name, as in `ld.so --library-path lib sm-count`.
/// This process's executable is then that loader.
pub(super) fn loader_words() -> Vec<OsString> {
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let mut words: Vec<_> = line
        .split(|&byte| byte == 0)
        .map(OsStr::from_bytes)
        .collect();
    words.truncate(words.len().saturating_sub(env::args_os().len() + 1));
    words.into_iter().map(OsString::from).collect()
}

/// [`LIBRARY_PATH`] without the folders of a toolkit's stubs, if it has any.
pub(super) fn path_without_stubs() -> Option<OsString> {
    let has_stub = |folder: &PathBuf| {
        folder.join("libcuda.so").exists() && !folder.join("libcuda.so.1").exists()
    };
    let (stubs, others): (Vec<_>, Vec<_>) =
        env::split_paths(&env::var_os(LIBRARY_PATH)?).partition(has_stub);
    env::join_paths(others).ok().filter(|_| !stubs.is_empty())
}

/// Restarts this program in this process, if that is needed to show CUDA only the devices with these
/// `uuids`, or to keep cudarc from loading a stub.
pub fn restart(uuids: Option<Vec<&Uuid>>) -> Result<()> {
    let mut variables = Vec::new();
    if let Some(uuids) = uuids {
        let list: Vec<String> = uuids.iter().map(ToString::to_string).collect();
        variables.extend([VISIBLE_DEVICES, CONFINED].map(|name| (name, list.join(",").into())));
    }
    if let Some((ours, users)) = path_without_stubs().zip(env::var_os(LIBRARY_PATH)) {
        variables.extend([(LIBRARY_PATH, ours), (USERS_LIBRARY_PATH, users)]);
    }
    if variables.is_empty() {
        return Ok(());
    }
    let mut arguments = loader_words().into_iter().chain(env::args_os());
    // The program is started by its real path. As /proc/self/exe, ps and pkill would know it as "exe".
    let failure = |error| Error::io("cannot restart with CUDA's variables set", &error);
    let mut command = Command::new(env::current_exe().map_err(failure)?);
    command.arg0(arguments.next().unwrap_or_default());
    Err(failure(command.args(arguments).envs(variables).exec()))
}

/// Undoes for `command` what [`restart`] has changed in the environment, except for variables that
/// `command` sets itself.
pub fn unconfine(command: &mut Command) {
    if is_confined() {
        if command.get_envs().all(|(name, _)| name != VISIBLE_DEVICES) {
            command.env_remove(VISIBLE_DEVICES);
        }
        command.env_remove(CONFINED);
    }
    if let Some(path) = env::var_os(USERS_LIBRARY_PATH) {
        command
            .env(LIBRARY_PATH, path)
            .env_remove(USERS_LIBRARY_PATH);
    }
}

/// Whether the folder in which CUDA and OpenCL look for an MPS daemon has a daemon's socket.
pub fn mps_may_run() -> bool {
    let folder = env::var_os(MPS_FOLDER).unwrap_or("/tmp/nvidia-mps".into());
    PathBuf::from(folder).join("control").exists()
}
