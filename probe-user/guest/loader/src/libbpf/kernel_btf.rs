//! Makes libbpf parse the kernel's BTF once, and not for each load.
//!
//! The parse is most of a load's time in an emulated guest, and an object that fails is loaded again
//! for each program. libbpf's `btf_custom_path` would not avoid it, so the linker redirects the two
//! calls here (see `build.rs`).

#![expect(unsafe_code, reason = "libbpf calls these functions")]

use std::{cell::Cell, ptr};

use libbpf_rs::libbpf_sys::btf;

unsafe extern "C" {
    safe fn __real_btf__load_vmlinux_btf() -> *mut btf;
    fn __real_btf__free(btf: *mut btf);
}

thread_local! {
    static SHARED: Cell<*mut btf> = const { Cell::new(ptr::null_mut()) };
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
