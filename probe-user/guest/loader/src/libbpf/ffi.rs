//! The calls into libbpf that libbpf-rs lacks, or whose errno it hides.

#![expect(unsafe_code, reason = "these are calls into C")]

use std::{
    ffi::{CStr, CString},
    io, ptr,
    ptr::NonNull,
};

use libbpf_rs::{
    AsRawLibbpf as _, Link, Object, OpenMapMut, OpenObject, OpenProgramMut, Program, libbpf_sys,
};

/// The most that kernels before 5.2 accept.
const MAX_LOG_SIZE: usize = u32::MAX as usize >> 8;

/// A buffer for the verifier's log of one program.
pub struct LogBuffer(NonNull<[u8]>);

impl LogBuffer {
    /// Has libbpf load `program` with a new buffer. Only the pages that get written take memory.
    pub fn install(program: &mut OpenProgramMut<'_>) -> Self {
        let size = MAX_LOG_SIZE;
        let buffer = NonNull::from(vec![0_u8; size].leak());
        let program = program.as_libbpf_object().as_ptr();
        // SAFETY: the buffer has `size` bytes, and is never freed.
        unsafe { libbpf_sys::bpf_program__set_log_buf(program, buffer.as_ptr().cast(), size as _) };
        Self(buffer)
    }

    pub fn text(&self) -> String {
        // SAFETY: the buffer is never freed, and is written only during a load, on this thread.
        let bytes = unsafe { self.0.as_ref() };
        let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
        String::from_utf8_lossy(text).into_owned()
    }
}

/// Keeps a map from being pinned, so that no load reuses the map of an earlier one.
pub fn unpin(map: &mut OpenMapMut<'_>) {
    // SAFETY: the map is open, and a null path is the documented way to clear it.
    unsafe { libbpf_sys::bpf_map__set_pin_path(map.as_libbpf_object().as_ptr(), ptr::null()) };
}

/// Relocates the object and creates its maps.
pub fn prepare(object: &mut OpenObject) -> io::Result<()> {
    // SAFETY: the object is open.
    result(unsafe { libbpf_sys::bpf_object__prepare(object.as_libbpf_object().as_ptr()) })
}

pub fn load(object: OpenObject) -> io::Result<Object> {
    // SAFETY: the object is open.
    result(unsafe { libbpf_sys::bpf_object__load(object.as_libbpf_object().as_ptr()) })?;
    // SAFETY: the object is loaded, and `take_ptr` gives up its ownership.
    Ok(unsafe { Object::from_ptr(object.take_ptr()) })
}

pub fn attach_kprobe(
    program: &Program<'_>,
    function: &str,
    offset: usize,
    is_return: bool,
) -> io::Result<Link> {
    let function = CString::new(function)?;
    let options = libbpf_sys::bpf_kprobe_opts {
        sz: size_of::<libbpf_sys::bpf_kprobe_opts>() as _,
        offset: offset as _,
        retprobe: is_return,
        ..Default::default()
    };
    let program = program.as_libbpf_object().as_ptr();
    // SAFETY: the program is loaded, and the name and the options outlive the call.
    let link = unsafe {
        libbpf_sys::bpf_program__attach_kprobe_opts(program, function.as_ptr(), &options)
    };
    let link = NonNull::new(link).ok_or_else(io::Error::last_os_error)?;
    // SAFETY: libbpf has just returned the link, and nothing else owns it.
    Ok(unsafe { Link::from_ptr(link) })
}

/// Returns the errno that libbpf set for a call of libbpf-rs that has just failed.
pub fn errno(_: libbpf_rs::Error) -> io::Error {
    io::Error::last_os_error()
}

fn result(status: i32) -> io::Result<()> {
    match status {
        0.. => Ok(()),
        _ => Err(io::Error::from_raw_os_error(-status)),
    }
}
