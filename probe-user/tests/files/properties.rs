//! Mutated inputs never make a parser panic. The unmutated inputs also seed `cargo xtask fuzz`.

use std::{env, fs, path::Path};

use bytemuck::Zeroable as _;
use kcompat_ebpf::{Call, MadRequest, tag};

use crate::{
    common::{
        Sandbox,
        btf::{Btf, bitfield, kind},
        image,
    },
    tools::{shell, typed_module},
};

const ROUNDS: usize = 300;

fn every_kind() -> Btf {
    let mut btf = image::types(4);
    let array = btf.array(Btf::INT, 3);
    let number = btf.enumeration("bpf_map_type", &[("A", -1), ("BPF_MAP_TYPE_RINGBUF", 2)]);
    let inner = btf.union("", 12, &[("a", array, 0), ("e", number, 0)]);
    let callback = btf.prototype(0, &[("data", Btf::LONG), ("n", Btf::INT), ("", 0)]);
    let pointer = btf.pointer(callback);
    let alias = btf.typedef("btf_trace_ping", pointer);
    let constant = btf.add(kind::CONST, "", 0, &[alias]);
    let bits = ("orig_ax", Btf::INT, bitfield(96, 3));
    btf.structure("pt_regs", 24, &[("", inner, 0), bits, ("f", constant, 128)]);
    btf.structure("trace_event_raw_ping", 0, &[]);
    btf.enum64("wide", &[("W", 1 << 40)]);
    btf
}

fn module_seeds() -> Vec<Vec<u8>> {
    let (base, mut distilled) = (every_kind(), Btf::empty());
    let held = distilled.structure("s", 4, &[]);
    let (mut split, mut on_distilled) = (base.module(), distilled.module());
    split.structure("m", 4, &[("a", Btf::INT, 0)]);
    on_distilled.structure("m", 4, &[("a", held, 0)]);
    let modules = [
        split.bytes(),
        [on_distilled.bytes(), distilled.bytes()].concat(),
        Btf::new().bytes(),
    ];
    let base = base.bytes();
    modules
        .map(|module| [&(base.len() as u16).to_le_bytes()[..], &base, &module].concat())
        .into()
}

fn ring_seeds() -> Vec<Vec<u8>> {
    let attribute = |kind: u16, payload: &[u8]| {
        [
            bytemuck::bytes_of(&[payload.len() as u16 + 4, kind]),
            payload,
        ]
        .concat()
    };
    let entry = attribute(
        81,
        &[attribute(82, b"abc\0"), attribute(83, &[7; 8])].concat(),
    );
    let reply = [vec![0; 16], attribute(2, b"dev\0"), attribute(80, &entry)].concat();
    let calls = [
        (tag::UVERBS, vec![0; 16]),
        (tag::HWSTATS_NETLINK, reply),
        (tag::MAD_SYSFS, vec![b'1'; 168]),
        (tag::MAD_UMAD, vec![0; 256]),
        (tag::PERF, vec![1; 8]),
    ];
    let seed = |(tag, values): (u32, Vec<u8>)| {
        let mut call = Call {
            tag,
            ..Call::zeroed()
        };
        (call.mad.attribute, call.mad.method) = (MadRequest::EXTENDED, MadRequest::SET);
        [bytemuck::bytes_of(&call), &values].concat()
    };
    calls.map(seed).into()
}

fn seeds() -> Vec<(&'static str, Vec<Vec<u8>>)> {
    let (sandbox, base) = (Sandbox::new(), every_kind());
    let flat = image::kernel("6.1", Some(&base));
    sandbox.write("flat", &flat);
    sandbox.write("p/boot/vmlinuz-6.1", base.bytes());
    sandbox.write(
        "p/DEBIAN/control",
        "Package: linux-image-6.1\nVersion: 1\nArchitecture: all\n",
    );
    typed_module(&sandbox, "p/lib/modules/6.1/kernel/m.ko", "m", &base, 4);
    sandbox
        .kcompat("import p --into . --names s")
        .assert_status(0);
    let script = r"dpkg-deb -Znone -b p deb 2>/dev/null; zstd -qd -o fixture *.kcompat.tar.zst
        { printf '\xed\xab\xee\xdb'; head -c 92 /dev/zero
          for _ in 1 2; do printf '\x8e\xad\xe8'; head -c 13 /dev/zero; done
          bsdtar -c --format newc -f - -C p boot; } >rpm
        { printf 'MZ\0\0zimg'; gzip <flat; } >zboot
        cp p/lib/modules/6.1/kernel/m.ko .; cp p/boot/vmlinuz-6.1 vmlinux; tar -cb1 -f with-module m.ko vmlinux
        strip -o elf --remove-section .modinfo --remove-section .BTF m.ko; objcopy --add-section .BTF=vmlinux elf
        gzip <elf >payload
        { head -c $((0x1f1)) /dev/zero; printf '\1'; head -c 16 /dev/zero; printf HdrS; head -c 70 /dev/zero
          size=$(stat -c %s payload); printf $(printf '\\x%02x\\x%02x' $((size % 256)) $((size / 256)))
          head -c $((1024 - 0x24e)) /dev/zero; cat payload; } >bzimage";
    shell(&sandbox, script);
    let example = crate::common::root().join("examples/c/objects/first.bpf.o");
    sandbox.write("first.o", fs::read(example).unwrap());
    let script = r#"{ echo padding; cat first.o; gzip <first.o | base64 -w0; } >embedded
        tar -cb1 -f layer first.o; echo '[{"Layers": ["layer"]}]' >manifest.json
        tar -cb1 -f image.tar layer manifest.json"#;
    shell(&sandbox, script);
    let read = |names: &[&str]| names.iter().map(|name| sandbox.read(name)).collect();
    let sample = |name| {
        fs::read(
            crate::common::root()
                .join("probe-user/tests/samples")
                .join(name),
        )
        .unwrap()
    };
    let built = xtask::programs::objects("bpfel").unwrap();
    let objects = [
        "probe.o",
        "operations.o",
        "whole-typed_symbol.o",
        "whole-task_storage.o",
        "features.o",
    ]
    .map(|name| fs::read(built.join(name)).unwrap());
    let texts = [
        "0 T a\n0 t a.isra.0\t[m]\n",
        "a [m]\n",
        "# Linux/x86 6.1 K\nCONFIG_A=\"b\"\n",
        "s:e\n",
    ];
    vec![
        ("archive", read(&["deb", "fixture", "rpm"])),
        ("baseline", vec![sample("baseline-1.toml")]),
        ("btf", vec![base.bytes(), base.big_endian()]),
        ("elf", read(&["elf", "with-module"])),
        ("image", read(&["flat", "zboot", "bzimage"])),
        ("lock", vec![sample("lock-1.lock")]),
        ("module", module_seeds()),
        ("object", objects.into()),
        ("recording", vec![sample("recording-1.jsonl")]),
        ("ring", ring_seeds()),
        ("shipment", read(&["embedded", "image.tar"])),
        ("text", texts.map(Vec::from).into()),
    ]
}

#[test]
fn every_seed_is_accepted() {
    for (target, seeds) in seeds() {
        for (index, seed) in seeds.iter().enumerate() {
            assert!(kcompat_fuzz::run(target, seed), "{target} {index}");
            if let Some(folder) = env::var_os("KCOMPAT_SEEDS") {
                let folder = Path::new(&folder).join(target);
                fs::create_dir_all(&folder).unwrap();
                fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
            }
        }
    }
}

#[test]
fn mutated_seeds_never_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for (target, seeds) in seeds() {
        let mut refused = 0;
        for seed in seeds.iter().cycle().take(ROUNDS) {
            let mut bytes = seed.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..8) {
                    0 => bytes.truncate(at + 1),
                    1 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
                    2 => bytes[at] = 0,
                    _ => bytes[at] ^= 1 << random.u8(..8),
                }
            }
            refused += usize::from(!kcompat_fuzz::run(target, &bytes));
        }
        assert!(0 < refused && refused < ROUNDS, "{target}: {refused}");
    }
}
