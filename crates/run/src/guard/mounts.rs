//! A mount namespace in which all is read-only, but for some places.
//!
//! There is no pid namespace, as the driver's pids must stay ours. Each mount is made read-only by itself, because
//! RHEL 8 has no call that does a whole tree.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, write};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change, mount_remount,
};
use rustix::process::{chdir, getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// The file systems that can hold a layer. No other is even tried: an overlay on GPFS has crashed the kernel.
const UPPER_TYPES: [&str; 6] = ["ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs"];
/// Those that can lie under a layer too.
const LOWER_TYPES: [&str; 3] = ["nfs", "nfs4", "overlay"];
/// In a user namespace, a mount must keep these options.
const KEPT_OPTIONS: [(&str, MountFlags); 3] = [
    ("nosuid", MountFlags::NOSUID),
    ("nodev", MountFlags::NODEV),
    ("noexec", MountFlags::NOEXEC),
];

struct Mount {
    kind: String,
    options: String,
}

/// The topmost mount at each mount point.
fn mounts() -> io::Result<BTreeMap<PathBuf, Mount>> {
    let mut mounts = BTreeMap::new();
    // SAFETY: the table is used only while it is open, and each entry's strings are copied before the next is read.
    // No other thread reads a table of mounts.
    unsafe {
        let table = libc::setmntent(c"/proc/self/mounts".as_ptr(), c"re".as_ptr());
        if table.is_null() {
            return Err(io::Error::last_os_error());
        }
        while let Some(entry) = libc::getmntent(table).as_ref() {
            let [kind, options] = [entry.mnt_type, entry.mnt_opts]
                .map(|text| CStr::from_ptr(text).to_string_lossy().into());
            let point = OsStr::from_bytes(CStr::from_ptr(entry.mnt_dir).to_bytes());
            mounts.insert(point.into(), Mount { kind, options });
        }
        libc::endmntent(table);
    }
    Ok(mounts)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// The options of an overlay on the working folder whose files go to `layer`: as they are for root, and as they are in
/// a user namespace.
fn overlay_options(
    folder: &Path,
    layer: &Path,
    mounts: &BTreeMap<PathBuf, Mount>,
) -> io::Result<[CString; 2]> {
    let layer = fs::canonicalize(layer)?;
    let kind = |path: &Path| {
        path.ancestors()
            .find_map(|point| mounts.get(point))
            .map_or("", |mount| &mount.kind)
    };
    // An overlay would hide the mounts below the folder.
    let is_possible = UPPER_TYPES.contains(&kind(&layer))
        && (UPPER_TYPES.contains(&kind(folder)) || LOWER_TYPES.contains(&kind(folder)))
        && mounts
            .keys()
            .all(|point| point == folder || !point.starts_with(folder));
    if !is_possible {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut options = b"lowerdir=.".to_vec();
    for name in ["upperdir", "workdir"] {
        let path = layer.join(name);
        fs::create_dir(&path)?;
        options.extend(format!(",{name}=").bytes());
        for &byte in path.as_os_str().as_bytes() {
            options.extend(
                br",:\"
                    .contains(&byte)
                    .then_some(b'\\')
                    .into_iter()
                    .chain([byte]),
            );
        }
    }
    let in_user_namespace = [&options[..], b",userxattr"].concat();
    Ok([CString::new(options)?, CString::new(in_user_namespace)?])
}

/// All that a new process needs to enter the namespace, as it must not allocate.
pub struct Namespace {
    /// The files that keep our own ids in a user namespace, and their texts.
    id_maps: [(&'static CStr, String); 3],
    working_folder: CString,
    overlay: Option<[CString; 2]>,
    /// The source and the target of a mount for each writable place.
    writable: Vec<(CString, CString)>,
    read_only: Vec<(CString, MountFlags)>,
}

impl Namespace {
    /// With a `layer`, writes in the working folder go there, unless that folder is writable.
    pub fn plan(writable: &[PathBuf], layer: Option<&Path>) -> io::Result<Self> {
        let (mounts, folder) = (mounts()?, env::current_dir()?);
        let is_open = |path: &Path| writable.iter().any(|open| path.starts_with(open));
        let layer = layer.filter(|_| !is_open(&folder));
        // A relative path starts from the real working folder, also once the overlay hides that.
        let bind = |path: &PathBuf| {
            let relative = path
                .strip_prefix(&folder)
                .ok()
                .map(|rest| Path::new(".").join(rest));
            Ok((c_path(relative.as_ref().unwrap_or(path))?, c_path(path)?))
        };
        // A mount that is left as it is stays writable.
        let needs_mount =
            |path: &&PathBuf| !mounts.contains_key(*path) && !path.parent().is_some_and(is_open);
        let close = |(point, mount): (&PathBuf, &Mount)| {
            let has = |name| mount.options.split(',').any(|option| option == name);
            let is_covered = layer.is_some() && *point == folder;
            let kept = KEPT_OPTIONS.into_iter().filter(|(name, _)| has(*name));
            let flags = kept.fold(MountFlags::BIND | MountFlags::RDONLY, |all, (_, flag)| {
                all | flag
            });
            (!has("ro") && !is_open(point) && !is_covered).then(|| Ok((c_path(point)?, flags)))
        };
        let same = |id: u32| format!("{id} {id} 1");
        Ok(Self {
            id_maps: [
                (c"/proc/self/setgroups", "deny".into()),
                (c"/proc/self/uid_map", same(geteuid().as_raw())),
                (c"/proc/self/gid_map", same(getegid().as_raw())),
            ],
            working_folder: c_path(&folder)?,
            overlay: layer
                .map(|layer| overlay_options(&folder, layer, &mounts))
                .transpose()?,
            writable: writable
                .iter()
                .filter(needs_mount)
                .map(bind)
                .collect::<io::Result<_>>()?,
            read_only: mounts.iter().filter_map(close).collect::<io::Result<_>>()?,
        })
    }

    /// To be called between fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: no table of files is unshared, and the process has one thread.
        let unshare = |flags| unsafe { unshare_unsafe(flags) };
        // Root needs no user namespace, and would lose its rights to others' files in one.
        let is_privileged = unshare(UnshareFlags::NEWNS).is_ok();
        if !is_privileged {
            unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
            for (path, text) in &self.id_maps {
                write(
                    open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                    text.as_bytes(),
                )?;
            }
        }
        // Our mounts must not reach the machine, and a later one of the machine's would come writable.
        mount_change(
            c"/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )?;
        if let Some([of_root, of_user]) = &self.overlay {
            let options = if is_privileged { of_root } else { of_user };
            mount(
                c"overlay",
                &self.working_folder,
                c"overlay",
                MountFlags::empty(),
                options.as_c_str(),
            )?;
        }
        for (source, target) in &self.writable {
            mount_bind_recursive(source, target)?;
        }
        for (point, flags) in &self.read_only {
            match mount_remount(point, *flags, c"") {
                // No path leads to this mount, as another hides it or we may not enter a folder above it.
                Err(
                    Errno::NOENT
                    | Errno::INVAL
                    | Errno::ACCESS
                    | Errno::NOTDIR
                    | Errno::STALE
                    | Errno::NOTCONN,
                ) => {}
                result => result?,
            }
        }
        Ok(chdir(&self.working_folder)?)
    }
}
