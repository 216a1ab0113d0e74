//! Works out which upstream release a kernel's eBPF subsystem is equivalent to.
//!
//! Vendors backport the subsystem release by release, so a kernel's own release is only a lower
//! bound. The rest is inferred from markers: names that each release added to the BTF or kallsyms.

use crate::{
    release::{Release, ReleaseRange},
    uapi::{AttachType, Enumerator, Helper, MapType, ProgramType},
};

/// The lowest release that a vendor's kernel with backported eBPF is taken to have.
pub const OLDEST_VENDOR_RELEASE: Release = Release(3, 10);

/// Whether a distribution's kernel has just the eBPF of the upstream release that it is named for.
/// Some of Ubuntu's cloud flavours, such as its 5.4 for GKE, have newer helpers.
pub fn follows_upstream(distro: &str, flavour: Option<&str>) -> bool {
    match distro {
        "arch" | "debian" | "fedora" => true,
        "ubuntu" => flavour == Some("generic"),
        _ => false,
    }
}

/// Whether a distribution's `uname -r` has `.0` in place of the stable update.
pub fn hides_stable_update(distro: &str) -> bool {
    matches!(distro, "debian" | "ubuntu")
}

/// A name in vmlinux's BTF that dates its eBPF subsystem.
#[derive(Clone, Copy, Debug)]
pub enum BtfMarker {
    Enumerator(Enumerator),
    Struct(&'static str),
}

const fn helper(helper: Helper) -> BtfMarker {
    BtfMarker::Enumerator(Enumerator::Helper(helper))
}

const fn map_type(map_type: MapType) -> BtfMarker {
    BtfMarker::Enumerator(Enumerator::MapType(map_type))
}

const fn program_type(program_type: ProgramType) -> BtfMarker {
    BtfMarker::Enumerator(Enumerator::ProgramType(program_type))
}

const fn attach_type(attach_type: AttachType) -> BtfMarker {
    BtfMarker::Enumerator(Enumerator::AttachType(attach_type))
}

/// For each release, an enumerator that it added to include/uapi/linux/bpf.h, or else a struct.
#[rustfmt::skip]
const BTF_MARKERS: &[(u64, u64, BtfMarker)] = &[
    (4, 4, helper(Helper::PerfEventOutput)), (4, 6, helper(Helper::GetStackid)),
    (4, 8, helper(Helper::GetCurrentTask)), (4, 9, helper(Helper::SetHashInvalid)),
    (4, 10, helper(Helper::XdpAdjustHead)), (4, 11, helper(Helper::ProbeReadStr)),
    (4, 12, helper(Helper::GetSocketCookie)), (4, 13, helper(Helper::Setsockopt)),
    (4, 14, helper(Helper::RedirectMap)), (4, 15, helper(Helper::Getsockopt)),
    (4, 16, helper(Helper::OverrideReturn)), (4, 17, helper(Helper::Bind)),
    (4, 18, helper(Helper::GetStack)), (4, 19, helper(Helper::GetLocalStorage)),
    (4, 20, helper(Helper::MapPushElem)), (5, 0, helper(Helper::MsgPopData)),
    (5, 1, helper(Helper::SpinLock)), (5, 2, helper(Helper::Strtol)),
    (5, 3, helper(Helper::SendSignal)), (5, 4, helper(Helper::TcpGenSyncookie)),
    (5, 5, helper(Helper::SkbOutput)), (5, 6, helper(Helper::SendSignalThread)),
    (5, 7, helper(Helper::GetNetnsCookie)), (5, 8, helper(Helper::RingbufOutput)),
    (5, 9, helper(Helper::GetTaskStack)), (5, 10, helper(Helper::DPath)),
    (5, 11, helper(Helper::TaskStorageGet)), (5, 12, helper(Helper::CheckMtu)),
    (5, 13, helper(Helper::ForEachMapElem)), (5, 14, helper(Helper::SysBpf)),
    (5, 15, helper(Helper::TimerInit)), (5, 16, helper(Helper::GetBranchSnapshot)),
    (5, 17, helper(Helper::Loop)), (5, 18, helper(Helper::XdpLoadBytes)),
    (5, 19, helper(Helper::KptrXchg)), (6, 0, attach_type(AttachType::LsmCgroup)),
    (6, 1, helper(Helper::UserRingbufDrain)), (6, 2, helper(Helper::CgrpStorageGet)),
    (6, 3, BtfMarker::Struct("bpf_rb_root")), (6, 4, program_type(ProgramType::Netfilter)),
    (6, 6, attach_type(AttachType::TcxIngress)), (6, 7, attach_type(AttachType::NetkitPrimary)),
    (6, 9, map_type(MapType::Arena)), (6, 10, attach_type(AttachType::TraceKprobeSession)),
    (6, 13, attach_type(AttachType::TraceUprobeSession)), (6, 17, BtfMarker::Struct("bpf_stream")),
    (6, 19, map_type(MapType::InsnArray)), (7, 0, attach_type(AttachType::TraceFsession)),
    (7, 2, map_type(MapType::Rhash)),
];

/// For a kernel without BTF: functions that these releases added under kernel/bpf. Every kernel
/// with eBPF builds them, and a table points to each, so none is inlined away.
#[rustfmt::skip]
const SYMBOL_MARKERS: &[(u64, u64, &str)] = &[
    (4, 20, "bpf_map_push_elem"), (5, 1, "bpf_spin_lock"), (5, 6, "bpf_jiffies64"),
    (5, 8, "bpf_ringbuf_output"), (5, 10, "bpf_this_cpu_ptr"), (5, 13, "bpf_for_each_map_elem"),
    (5, 15, "bpf_timer_init"), (5, 17, "bpf_loop"), (5, 19, "bpf_kptr_xchg"),
    (6, 1, "bpf_user_ringbuf_drain"), (6, 2, "bpf_list_pop_front"), (6, 4, "bpf_iter_num_new"),
    (6, 10, "bpf_wq_init"), (6, 14, "bpf_local_irq_save"), (6, 17, "bpf_strcmp"),
];

impl ReleaseRange {
    /// Returns the range of a kernel of `release`. `has` looks a marker up in its complete BTF.
    pub fn from_btf(release: Option<Release>, has: impl Fn(BtfMarker) -> bool) -> Self {
        match Self::from_markers(BTF_MARKERS, release, has) {
            (range, true) => range,
            (_, false) => Self::exactly(release),
        }
    }

    /// Returns the range of a kernel of `release`. `has` looks a function up in its kallsyms.
    pub fn from_symbols(release: Option<Release>, has: impl Fn(&str) -> bool) -> Self {
        Self::from_markers(SYMBOL_MARKERS, release, has).0
    }

    /// Returns the range that the markers newer than `release` allow, and whether any is present.
    fn from_markers<Marker: Copy>(
        markers: &[(u64, u64, Marker)],
        release: Option<Release>,
        has: impl Fn(Marker) -> bool,
    ) -> (Self, bool) {
        let newer: Vec<_> = (markers.iter())
            .map(|&(major, minor, marker)| (Release(major, minor), marker))
            .filter(|&(added_in, _)| Some(added_in) > release)
            .map(|(added_in, marker)| (added_in, has(marker)))
            .collect();
        let unbroken = newer.iter().take_while(|(_, is_present)| *is_present);
        let lowest = unbroken.last().map(|&(added_in, _)| added_in).or(release);
        let last_present = newer.iter().rposition(|(_, is_present)| *is_present);
        let first_beyond = newer.get(last_present.map_or(0, |index| index + 1));
        let range = Self {
            lowest: lowest.unwrap_or(Release::MIN),
            highest: first_beyond.map_or(Release::MAX, |(added_in, _)| added_in.previous()),
        };
        (range, last_present.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_marker_is_from_the_release_that_it_dates() {
        for &(major, minor, marker) in BTF_MARKERS {
            if let BtfMarker::Enumerator(enumerator) = marker {
                let release = Some(Release(major, minor));
                assert_eq!(enumerator.added_in(), release, "{enumerator:?}");
            }
        }
    }

    #[test]
    fn a_partial_backport_widens_the_range() {
        let backported = ["bpf_map_push_elem", "bpf_spin_lock", "bpf_ringbuf_output"];
        let range =
            ReleaseRange::from_symbols(Some(Release(4, 18)), |name| backported.contains(&name));
        assert_eq!(range.lowest, Release(5, 1));
        assert_eq!(range.highest, Release(5, 9));
    }
}
