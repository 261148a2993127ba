//! The C library's user database, which is the only way to reach LDAP and other name services.

use std::ffi::CStr;

pub(crate) fn login_name(uid: u32) -> Option<String> {
    let (mut buffer, mut found) = (vec![0; 1 << 16], std::ptr::null_mut());
    // SAFETY: the entry holds only integers and pointers, and the buffer is as long as the
    // call is told. An entry that was found has its name in that buffer, with a NUL.
    unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        libc::getpwuid_r(
            uid,
            &mut entry,
            buffer.as_mut_ptr(),
            buffer.len(),
            &mut found,
        );
        (!found.is_null() && !entry.pw_name.is_null())
            .then(|| CStr::from_ptr(entry.pw_name).to_string_lossy().into())
    }
}
