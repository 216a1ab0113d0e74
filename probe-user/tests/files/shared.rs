//! Fixtures that are stored as their differences from a base.

use std::fs;

use kcompat_kernel::{Cache, ImportFilter, KernelSet, Spec, fixture::Base, to_fixture};

use crate::{
    common::{Sandbox, btf::Btf},
    tools::{contents, field_per_kernel, shell},
};

const FILLERS: u32 = 3000;

/// Writes the folder of build `number`, whose types are in an order of its own.
fn write_build(sandbox: &Sandbox, number: u32) {
    let mut order = Vec::from_iter(0..FILLERS / 100);
    fastrand::Rng::with_seed(number.into()).shuffle(&mut order);
    let mut btf = Btf::new();
    let int = btf.int("int", 4);
    let mut ids = vec![int; FILLERS as usize];
    for filler in order
        .into_iter()
        .flat_map(|unit| 100 * unit..100 * (unit + 1))
    {
        let name = format!("s{:x}", fastrand::Rng::with_seed(filler.into()).u64(..));
        let pointer = btf.pointer(ids[(filler - filler % 100) as usize]);
        ids[filler as usize] = btf.structure(&name, 8, &[(&format!("m{name}"), pointer, 0)]);
    }
    btf.structure("grown", 4 * number, &[("first", int, 0)]);
    let mut module = btf.module();
    for (index, &id) in ids.iter().enumerate() {
        module.structure(&format!("holds{index}"), 8, &[("held", id, 0)]);
    }
    sandbox.write(format!("6.1.{number}/vmlinux"), btf.bytes());
    sandbox.write(format!("6.1.{number}/extra.btf"), module.bytes());
}

/// Imports builds 1 to 3 into `fleet`, the last in a run of its own, and returns the base's name.
fn fleet() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|number| write_build(&sandbox, number));
    let first = sandbox
        .kcompat("import 6.1.1 6.1.2 --shared --into fleet")
        .assert_status(0);
    let later = sandbox
        .kcompat("import 6.1.3 --shared --into fleet")
        .assert_status(0);
    assert_eq!(
        [&first, &later].map(|run| run.stdout.lines().count()),
        [3, 1]
    );
    let base = first.stdout.lines().next().unwrap().to_owned();
    (sandbox, base)
}

fn third_fixture(sandbox: &Sandbox, folder: &str) -> String {
    shell(sandbox, &format!("ls {folder}/*6.1.3*.zst"))
        .trim()
        .to_owned()
}

#[test]
fn shared_fixtures_hold_what_plain_ones_do_in_a_fraction_of_the_space() {
    let (sandbox, _) = fleet();
    sandbox
        .kcompat("import 6.1.1 6.1.2 6.1.3 --into plain")
        .assert_status(0);
    sandbox
        .kcompat("import fleet --into again")
        .assert_status(0);
    shell(&sandbox, "diff -r plain again");
    let size = |folder| sandbox.read(third_fixture(&sandbox, folder)).len();
    assert!(
        10 * size("fleet") < size("plain"),
        "{} of {}",
        size("fleet"),
        size("plain")
    );
    sandbox
        .kcompat("import 6.1.3 --shared --into fleet")
        .assert_status(0);
}

#[test]
fn any_fixture_can_be_deleted_and_the_base_is_no_kernel() {
    let (sandbox, base) = fleet();
    shell(&sandbox, "rm fleet/*6.1.1*.zst");
    for source in ["fleet", "fleet/*"] {
        assert_eq!(
            field_per_kernel(&sandbox, &format!("-k {source}"), "release"),
            "6.1.2 6.1.3"
        );
    }
    let run = sandbox.kcompat(&format!("kernels -k {base}"));
    run.assert_status(2).assert_stderr_has("it is the base");
}

#[test]
fn a_missing_or_damaged_base_is_named_even_if_the_cache_has_the_kernel() {
    let (sandbox, base) = fleet();
    let name = base.strip_prefix("fleet/").unwrap();
    sandbox.kcompat("kernels -k fleet").assert_status(0);
    shell(&sandbox, "tar -cf fleet.tar fleet");
    let run = sandbox.kcompat("kernels -k fleet.tar").assert_status(2);
    assert_eq!(
        run.stderr
            .matches("only as a file in a folder that has its base")
            .count(),
        3
    );
    assert_eq!(run.stderr.lines().count(), 3, "{}", run.stderr);

    fs::remove_file(sandbox.path(&base)).unwrap();
    let run = sandbox.kcompat("kernels -k fleet");
    run.assert_status(2)
        .assert_stderr_has(&format!("needs {name} in the same folder"));

    sandbox.write(&base, "version https://git-lfs.github.com/spec/v1\n");
    for line in [
        "kernels -k fleet",
        "import 6.1.3 --shared --into fleet --force",
    ] {
        let run = sandbox.kcompat(line).assert_status(2);
        run.assert_stderr_has(name)
            .assert_stderr_has("Git LFS pointer");
    }
}

#[test]
fn a_link_to_a_fixture_finds_the_base_beside_its_target() {
    let (sandbox, _) = fleet();
    shell(&sandbox, "mkdir links; ln -sr fleet/*.zst links");
    assert_eq!(
        field_per_kernel(&sandbox, "-k links", "release"),
        "6.1.1 6.1.2 6.1.3"
    );
}

#[test]
fn a_base_is_written_only_with_a_fixture_and_serves_only_its_filter() {
    let (sandbox, _) = fleet();
    let bases = |folder| {
        shell(&sandbox, &format!("find {folder} -name '*-base' | wc -l"))
            .trim()
            .to_owned()
    };
    sandbox
        .kcompat("import 6.1.1 --into plain")
        .assert_status(0);
    sandbox
        .kcompat("import 6.1.1 --shared --into plain")
        .assert_status(2);
    assert_eq!(bases("plain"), "0");
    sandbox
        .kcompat("import part=6.1.1 --shared --names grown --into fleet")
        .assert_status(0);
    assert_eq!(bases("fleet"), "2");
}

#[test]
fn damaged_differences_are_an_error_and_never_another_kernel() {
    let (sandbox, _) = fleet();
    let fixture = third_fixture(&sandbox, "fleet");
    let expected = contents(&sandbox, &fixture);
    shell(
        &sandbox,
        &format!("mkdir members; tar -C members -xf {fixture}"),
    );
    let original = sandbox.read("members/kcompat-delta.bin");
    let mut errors = 0;
    for at in (0..original.len()).step_by(original.len() / 40) {
        let mut damaged = original.clone();
        damaged[at] ^= 0x10;
        sandbox.write("members/kcompat-delta.bin", damaged);
        shell(
            &sandbox,
            &format!("tar -C members -cf {fixture} kcompat-fixture.json kcompat-delta.bin"),
        );
        let run = sandbox.kcompat(&format!("kernels -k {fixture}"));
        if run.stderr.is_empty() {
            assert_eq!(contents(&sandbox, &fixture), expected, "byte {at}");
        } else {
            run.assert_status(2).assert_stderr_has(&fixture);
            errors += 1;
        }
    }
    assert!(errors > 30, "{errors}");
}

#[test]
fn real_kernels_come_back_whole_from_any_base() {
    let sandbox = Sandbox::new();
    let fixture = |label: &str| {
        let kernel = KernelSet::only(Spec::parse(label.as_ref()).unwrap(), &Cache::default());
        to_fixture(&kernel.unwrap(), &ImportFilter::default()).unwrap()
    };
    let base = fixture("6.12-amd64-generic").encode_as_base().unwrap();
    sandbox.write("one.kcompat-base", &base);
    let base = Base::open("one.kcompat-base", &base).unwrap();
    // Another flavour, and another byte order.
    for label in ["6.12-rt", "6.12-s390x"] {
        sandbox.write(
            "shared.tar.zst",
            fixture(label).encode(Some(&base)).unwrap(),
        );
        sandbox.write("plain.tar.zst", fixture(label).encode(None).unwrap());
        let [shared, plain] =
            ["shared.tar.zst", "plain.tar.zst"].map(|name| contents(&sandbox, name));
        assert!(shared == plain, "{label}");
    }
}
