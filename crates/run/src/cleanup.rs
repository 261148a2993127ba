//! A shell that cleans up after this process, and removes a private folder.
//!
//! Its script waits for the end of its input, which comes even if this process is killed by SIGKILL.

use std::fs::Permissions;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use gputools_core::{Error, Result, os};
use rustix::fs::StatVfs;

/// Makes a private folder in `parent`, and starts `script` with the folder as `$1`, outside this
/// process's group. `prepare` gets the folder, and adds to the shell's command.
pub(super) fn start(
    script: &str,
    parent: &Path,
    prepare: impl FnOnce(&mut Command, &Path),
) -> Result<(Child, PathBuf)> {
    let tool = os::tool_name();
    let folder = tempfile::Builder::new()
        .prefix(&format!("{tool}."))
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
        .map_err(|error| {
            let what = format!("cannot make a folder in {} (see TMPDIR)", parent.display());
            Error::io(what, &error)
        })?;
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", script, &format!("{tool}-cleanup")])
        .arg(folder.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    prepare(&mut shell, folder.path());
    let cleanup = shell
        .spawn()
        .map_err(|error| Error::io("cannot start /bin/sh", &error))?;
    Ok((cleanup, folder.keep()))
}

/// A private folder in `TMPDIR`, which is removed however this process ends.
pub struct TempFolder {
    path: PathBuf,
    pub(super) cleanup: Child,
}

impl TempFolder {
    pub fn new() -> Result<Self> {
        const CLEANUP: &str = r#"trap '' HUP INT QUIT TERM PIPE
cat
chmod -R u+rwX -- "$1"
rm -rf -- "$1""#;
        let (cleanup, path) = start(CLEANUP, &os::temp_folder(), |_, _| {})?;
        Ok(Self { path, cleanup })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        drop(self.cleanup.wait());
    }
}

/// A descriptor that keeps a cleanup shell waiting for as long as any process has it open.
pub(super) fn lifeline(cleanup: &Child) -> Stdio {
    let input = cleanup
        .stdin
        .as_ref()
        .and_then(|input| input.as_fd().try_clone_to_owned().ok());
    input.map_or_else(Stdio::null, Stdio::from)
}

/// Whether the file system of a folder has no room left to speak of.
pub fn is_full(folder: &Path) -> bool {
    const LEAST_ROOM: u64 = 64 << 10;
    let is_full = |disk: StatVfs| {
        disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM
            || disk.f_files > 0 && disk.f_favail == 0
    };
    rustix::fs::statvfs(folder).is_ok_and(is_full)
}
