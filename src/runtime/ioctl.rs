//! The three requests to the kernel that no library in use has a safe form of.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, loop_config,
};

/// From `linux/ext4.h`. XFS and F2FS obey the same number, so the caller must know its filesystem.
const EXT4_IOC_SHUTDOWN: u32 = rustix::ioctl::opcode::read::<u32>(b'X', 125);
const EXT4_GOING_FLAGS_NOLOGFLUSH: u32 = 2;

/// The number of a loop device that is free just now.
pub fn free_loop(control: &File) -> io::Result<i32> {
    // SAFETY: the request takes no argument.
    checked(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE as _) })
}

/// The kernel frees the device again once it is neither open nor mounted.
pub fn attach_loop(device: &File, image: &File) -> io::Result<()> {
    // SAFETY: it has only integers, for which zero is valid.
    let mut config: loop_config = unsafe { std::mem::zeroed() };
    config.fd = image.as_raw_fd() as u32;
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR as u32;
    // SAFETY: the request reads one `loop_config`.
    checked(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE as _, &config) }).map(drop)
}

/// Stops the filesystem that holds a file. Neither its data nor its journal is flushed.
pub fn shut_down(inside: &File) -> io::Result<()> {
    let flags = &EXT4_GOING_FLAGS_NOLOGFLUSH;
    // SAFETY: the request reads one `u32`.
    checked(unsafe { libc::ioctl(inside.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, flags) }).map(drop)
}

fn checked(returned: i32) -> io::Result<i32> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
