//! The modules that Red Hat's kernels list in `modules.order`, and that no installation has.
//!
//! They are in `kernel-modules-internal` and `kernel-modules-partner`, by the rules in
//! `redhat/rhel_files/def_variants.yaml.rhel` and `redhat/scripts/mod/` of RHEL's source.

use crate::{archive::path::base_name, artifact::file_name};

const FOLDERS: [&str; 3] = ["drivers/usb/usbip/", "fs/afs/", "net/rxrpc/"];
const PARTS_OF_NAMES: [&str; 4] = ["hwsim", "kunit", "test", "torture"];
const NAMES: [&str; 8] = [
    "amd_pstate_ut",
    "mtty",
    "netdevsim",
    "pktgen",
    "ptp_mock",
    "rcuscale",
    "refscale",
    "rocker",
];

/// Whether the module at `path`, a line of `modules.order`, is one of those.
pub fn is_unshipped(path: &str) -> bool {
    let name = file_name::module_name(base_name(path));
    NAMES.contains(&&*name)
        || PARTS_OF_NAMES.iter().any(|part| name.contains(part))
        || FOLDERS.iter().any(|folder| path.contains(folder))
}
