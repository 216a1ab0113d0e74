//! The event formats that `import host` keeps, against the structs in the same kernel's image.

use std::path::PathBuf;

use kcompat_btf::Kind;
use kcompat_kernel::{
    Cache, Kernel, KernelSet, Spec,
    record::Record,
    tracepoint::{self, SYSCALLS},
};

use crate::lab::{self, Left};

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
    let left = Left::by("records", &lab::guest(test).no_device());
    left.run("import").exits(0);
    let host = open(&[left.path("k.kcompat.tar.zst")]);
    let name = lab::series(test);
    let (series, arch) = name.split_once('-').unwrap_or((&name, "amd64"));
    let image = open(&xtask::debian::kernel_for(series, arch, arch).unwrap().files);

    let btf = image.vmlinux().btf;
    let struct_of = |name: &str| Record::of_struct(btf, btf.find(Kind::Struct, name).next()?);
    let places = |record: &Record| {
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
                // Without the list of classes, a struct of the event's own name is taken for its class's.
                let namesake =
                    struct_of(&tracepoint::record_of(event)).filter(|_| system != SYSCALLS);
                [class]
                    .iter()
                    .chain(&namesake)
                    .all(|one| places(one) == places(&format))
            }
        };
        if !agrees {
            wrong.push(format!("{system}:{event} {format:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(events > 500 && calls > 250, "{events} {calls}");

    left.run("sudo").exits(0);
    assert_eq!(left.text("left-in-home"), "");
}
