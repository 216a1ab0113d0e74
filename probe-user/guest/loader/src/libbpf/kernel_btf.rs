//! Makes libbpf parse the kernel's BTF once, and not for each load.
//!
//! The parse is most of a load's time in an emulated guest, and an object that fails is loaded again
//! for each program. libbpf's `btf_custom_path` would not avoid it, so the linker redirects the two
//! calls here (see `build.rs`).

#![expect(unsafe_code, reason = "libbpf calls these functions")]

use std::{cell::Cell, fs, ptr};

use libbpf_rs::libbpf_sys::btf;
use nix::mount::{MsFlags, mount};

unsafe extern "C" {
    safe fn __real_btf__load_vmlinux_btf() -> *mut btf;
    fn __real_btf__free(btf: *mut btf);
}

thread_local! {
    static SHARED: Cell<*mut btf> = const { Cell::new(ptr::null_mut()) };
}

/// Mounts a copy of the kernel's BTF over the original. libbpf maps that file if it can, and
/// otherwise reads it a page at a time and copies it; sysfs allows the map only from Linux 6.16.
pub fn make_kernel_btf_mappable() {
    const ORIGINAL: &str = "/sys/kernel/btf/vmlinux";
    const COPY: &str = "/run/vmlinux.btf";
    // Without the copy, as on a kernel without BTF, a load is only slower.
    if fs::read(ORIGINAL)
        .and_then(|bytes| fs::write(COPY, bytes))
        .is_ok()
    {
        let _ = mount(
            Some(COPY),
            ORIGINAL,
            None::<&str>,
            MsFlags::MS_BIND,
            None::<&str>,
        );
    }
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_btf__load_vmlinux_btf() -> *mut btf {
    if SHARED.get().is_null() {
        SHARED.set(__real_btf__load_vmlinux_btf());
    }
    SHARED.get()
}

/// # Safety
///
/// As for `btf__free`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_btf__free(btf: *mut btf) {
    if btf != SHARED.get() {
        // SAFETY: the caller's promise is passed on.
        unsafe { __real_btf__free(btf) };
    }
}
