//! Compares the event formats that `import host` saves with the structs in the same kernel's image.

use std::path::PathBuf;

use kcompat_btf::Kind;
use kcompat_kernel::{
    Cache, Kernel, KernelSet, Spec,
    record::Record,
    tracepoint::{self, SYSCALLS},
};

use crate::lab::{self, GuestRun};

fn open(paths: &[PathBuf]) -> Kernel {
    let spec = |path: &PathBuf| Spec::parse(path.as_os_str()).unwrap();
    let mut set = KernelSet::default();
    set.add(
        &paths.iter().map(spec).collect::<Vec<_>>(),
        &Cache::default(),
    );
    assert!(set.problems.is_empty(), "{:?}", set.problems);
    set.kernels.remove(0)
}

pub fn run(test: &str) {
    let guest = GuestRun::of_script("records", &lab::guest(test).no_device());
    guest.run("import").assert_status(0);
    let host = open(&[guest.path("k.kcompat.tar.zst")]);
    let name = lab::series(test);
    let (series, arch) = name.split_once('-').unwrap_or((&name, "amd64"));
    let image = open(&xtask::debian::kernel_for(series, arch, arch).unwrap().files);

    let btf = image.vmlinux().btf;
    let struct_of = |name: &str| Record::of_struct(btf, btf.find(Kind::Struct, name).next()?);
    let field_layout = |record: &Record| {
        let fields = record.fields.iter();
        let fields = fields.map(|field| (field.bytes.clone(), field.is_dynamic()));
        (record.header, fields.collect::<Vec<_>>())
    };
    let is_recent = image.version().unwrap().series() > (6, 18);
    let (mut events, mut calls, mut wrong) = (0, 0, Vec::new());
    for (system, event) in host.events().unwrap().all() {
        let format = host.event_format(system, event).unwrap();
        // The struct of a module's event is not in vmlinux.
        let Some(class) = struct_of(&tracepoint::record_name(&image, event)) else {
            continue;
        };
        let call = event
            .strip_prefix("sys_enter_")
            .filter(|_| system == SYSCALLS);
        let agrees = match call.map(kcompat_releases::syscalls::argument_count) {
            Some(Some(count)) => {
                calls += 1;
                let (real, known) = (format.fields.len(), 1 + count as usize);
                real == known || (is_recent && real > known)
            }
            Some(None) => is_recent,
            None => {
                events += 1;
                // Without the class list, kcompat assumes that a struct named after the event is
                // its class's.
                let same_name =
                    struct_of(&tracepoint::record_of(event)).filter(|_| system != SYSCALLS);
                [class]
                    .iter()
                    .chain(&same_name)
                    .all(|record| field_layout(record) == field_layout(&format))
            }
        };
        if !agrees {
            wrong.push(format!("{system}:{event} {format:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(events > 500 && calls > 250, "{events} {calls}");

    guest.run("sudo").assert_status(0);
    assert_eq!(guest.text("left-in-home"), "");
}
