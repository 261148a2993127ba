//! A shell that cleans up after this process, and removes a private folder.
//!
//! Its script waits for the end of its input, which comes even if this process is killed by SIGKILL.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use gputools_core::{Error, Result, os};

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
