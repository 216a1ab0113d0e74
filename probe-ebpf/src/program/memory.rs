//! Reads of kernel and user memory that return `None` on a bad address.

use core::mem::MaybeUninit;

use aya_ebpf::{
    Global,
    helpers::{bpf_probe_read_kernel, bpf_probe_read_user, generated},
};
use bytemuck::Pod;
use kcompat_ebpf::NO_OFFSET;

/// The byte offset of a member in a kernel struct, set by user space.
pub type Offset = Global<u32>;

/// Declares [`Offset`] globals. The read path's plan in user space refers to them by name.
macro_rules! offsets {
    ($($visibility:vis $name:ident),* $(,)?) => {
        $(
            #[unsafe(no_mangle)]
            $visibility static $name: $crate::memory::Offset =
                $crate::memory::Offset::new(kcompat_ebpf::NO_OFFSET);
        )*
    };
}
pub(crate) use offsets;

offsets!(
    pub FILE_PRIVATE_DATA,
    pub IB_DEVICE_NAME,
    pub KERNFS_NODE_NAME,
    pub KERNFS_NODE_PARENT,
    FILE_INODE,
    INODE_RDEV,
);

/// Returns the address of the member at `offset` in the struct at `base`.
#[inline(always)]
pub fn address(base: u64, offset: &Offset) -> Option<u64> {
    let offset = offset.load();
    (offset != NO_OFFSET && base != 0).then(|| base.wrapping_add(u64::from(offset)))
}

/// Reads the member at `offset` in the kernel struct at `base`.
#[inline(always)]
pub fn member<T: Pod>(base: u64, offset: &Offset) -> Option<T> {
    kernel(address(base, offset)?)
}

/// Like [`member`] for an offset that is known to be set, but returns zero on a bad address. It has
/// no branch, each of which the verifier would have to follow.
#[inline(always)]
pub fn member_or_zero<T: Pod>(base: u64, offset: &Offset) -> T {
    kernel_or_zero(base.wrapping_add(offset.load().into()))
}

/// Reads a value from kernel memory, or zero on a bad address.
#[inline(always)]
pub fn kernel_or_zero<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills the value, with zeros if it fails, and any bytes are a valid `Pod`.
    unsafe {
        generated::bpf_probe_read_kernel(
            value.as_mut_ptr().cast(),
            size_of::<T>() as u32,
            address as *const _,
        );
        value.assume_init()
    }
}

/// Reads a value from kernel memory.
#[inline(always)]
pub fn kernel<T: Pod>(address: u64) -> Option<T> {
    // SAFETY: the helper checks the address, and any bytes are a valid `Pod`.
    unsafe { bpf_probe_read_kernel(address as *const T).ok() }
}

/// Reads a value from user memory. A page that is not faulted in reads as `None`.
#[inline(always)]
pub fn user<T: Pod>(address: u64) -> Option<T> {
    // SAFETY: the helper checks the address, and any bytes are a valid `Pod`.
    unsafe { bpf_probe_read_user(address as *const T).ok() }
}

/// Copies the kernel string at `address` into `text`, which a bad address leaves zeroed.
#[inline(always)]
pub fn kernel_string<const N: usize>(address: u64, text: &mut [u8; N]) {
    // SAFETY: the helper checks the address, and writes at most `N` bytes.
    unsafe {
        generated::bpf_probe_read_kernel_str(
            text.as_mut_ptr().cast(),
            N as u32,
            address as *const _,
        );
    }
}

/// Returns the `dev_t` of the device behind the open `file`; zero if it is unreadable.
#[inline(always)]
pub fn device_number(file: u64) -> u32 {
    member(file, &FILE_INODE)
        .and_then(|inode| member(inode, &INODE_RDEV))
        .unwrap_or(0)
}
