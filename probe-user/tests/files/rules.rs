//! Compares the rules that are read from Debian's images with those derived from its sources.

use kcompat_kernel::{Cache, KernelSet, Spec};
use kcompat_releases::{
    OwnRules, Release, ReleaseRange,
    helpers::{self, Caller},
    kfuncs,
    uapi::{Helper, ProgramType},
};
use xtask::debian;

const PROGRAM_TYPES: [ProgramType; 6] = [
    ProgramType::CgroupSockAddr,
    ProgramType::Kprobe,
    ProgramType::Lsm,
    ProgramType::SchedCls,
    ProgramType::Syscall,
    ProgramType::Xdp,
];

fn assert_image_matches_tables(series: &str, arch: &str) {
    let packages = debian::kernel_for(series, arch, arch).unwrap().files;
    let specs = packages
        .iter()
        .map(|path| Spec::parse(path.as_ref()).unwrap());
    let mut set = KernelSet::default();
    set.add(&Vec::from_iter(specs), &Cache::default());
    let kernel = &set.kernels[0];
    let (major, minor) = kernel.version().unwrap().series();
    let range = ReleaseRange::exactly(Some(Release(major, minor)));
    let own = kernel.bpf_rules().unwrap();
    let count = |kind| own.names(kind).count();
    assert!(
        count(OwnRules::PROTOTYPE) > 150,
        "{}",
        count(OwnRules::PROTOTYPE)
    );
    assert_eq!(count(OwnRules::KFUNC) > 20, series != "5.10");

    let mut wrong = Vec::new();
    for program_type in PROGRAM_TYPES {
        for helper in (1..).map_while(Helper::from_number) {
            let caller = Caller::Program(program_type, None);
            let [read, derived] =
                [own, OwnRules::NONE].map(|own| helpers::prototypes(range, own, caller, helper));
            if read != derived {
                wrong.push(format!("{helper}: {read:?}, and not {derived:?}"));
            }
        }
        for name in own.names(OwnRules::KFUNC) {
            let [read, derived] =
                [own, OwnRules::NONE].map(|own| kfuncs::rules(range, own, name, program_type));
            if read != derived {
                wrong.push(format!("{name}: {read:?}, and not {derived:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    let listed = own.get(OwnRules::ALIAS, "__ia32_sys_sync");
    assert_eq!(listed.is_some(), arch == "amd64");
}

#[test]
fn the_images_of_6_1_and_6_12_have_the_rules_of_the_tables() {
    assert_image_matches_tables("6.1", "amd64");
    assert_image_matches_tables("6.12", "amd64");
}

#[test]
#[ignore = "downloads three more kernels: cargo xtask test --full"]
fn the_other_images_have_the_rules_of_the_tables() {
    assert_image_matches_tables("5.10", "amd64");
    assert_image_matches_tables("6.12", "arm64");
    assert_image_matches_tables("7.3", "amd64");
}
