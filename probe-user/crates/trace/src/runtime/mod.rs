//! Loads plans into the running kernel, and produces the records. Only this module uses aya.

#[cfg(target_os = "linux")]
mod clock;
#[cfg(target_os = "linux")]
mod kernel_btf;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
pub(crate) mod privilege;
#[cfg(target_os = "linux")]
mod recorder;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
pub(crate) mod sessions;
mod settings;
#[cfg(target_os = "linux")]
mod tracer;
#[cfg(target_os = "linux")]
mod unmatched;
#[cfg(target_os = "linux")]
pub(crate) mod watch;

use kcompat_ebpf::{Call, tag};

pub use self::settings::Settings;
#[cfg(target_os = "linux")]
pub use self::{
    privilege::{Forbidden, require_no_lockdown, require_privileges},
    tracer::Tracer,
};
pub use crate::object::DEFAULT_RING_KIB;
use crate::{
    decode::{
        bytes::split_pod,
        devices::Devices,
        ring::{Decoded, RingDecoder},
    },
    paths::ReadPath,
};

/// The entry point for fuzzing the decoders. `bytes` are a call and then its payload. Returns
/// whether any read path decodes them to a read.
pub fn decodes(bytes: &[u8]) -> bool {
    let Some((call, payload)) = split_pod::<Call>(bytes) else {
        return false;
    };
    ReadPath::ALL.iter().any(|path| {
        let mut decoder = RingDecoder::new(path.name(), (path.decoder)(), 0, Devices::default());
        let decoded = decoder.replay(&call, &[(tag::VALUES, payload), (tag::NAMES, payload)]);
        matches!(decoded, Ok(Decoded::Reads(reads)) if !reads.is_empty())
    })
}
