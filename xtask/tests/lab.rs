//! Tests the lab itself: the environment that a script runs in, and the saved kernel folder.

use std::{env, fs};

use anyhow::Result;
use xtask::lab::Guest;

#[test]
fn a_script_runs_as_root_on_a_copy_of_the_host() -> Result<()> {
    let host = tempfile::tempdir()?;
    let host_file = host.path().join("file");
    fs::write(&host_file, "from the host\n")?;
    let guest = Guest::new("6.1")?
        .no_device()
        .cpus(1)
        .kernel_arg("lab.marker=1")
        .program(env!("CARGO_BIN_EXE_xtask"));

    let outcome = guest.run(&format!(
        r#"set -e
        id -u; uname -r; pwd; nproc; ls /sys/class/net
        grep -o lab.marker=1 /proc/cmdline
        grep ^CONFIG_DEBUG_INFO_BTF= "/boot/config-$(uname -r)"
        xtask --help | grep -o 'Usage: cargo xtask'
        cat '{file}'; echo changed >'{file}'
        grep -c ^ib_ /proc/modules || load-test-device
        ls /sys/class/infiniband
        echo first >&2; echo second >/dev/stderr
        echo kept >"$OUT/file"
        sleep 1000 &
        exit 42"#,
        file = host_file.display()
    ))?;

    let cwd = env::current_dir()?.display().to_string();
    let identity = ["0", guest.release(), &cwd, "1", "lo"];
    let expected = [
        identity.as_slice(),
        &[
            "lab.marker=1",
            "CONFIG_DEBUG_INFO_BTF=y",
            "Usage: cargo xtask",
        ],
        &["from the host", "0", "kctest0", "kctest1"],
    ];
    assert_eq!(outcome.stderr, "first\nsecond\n");
    assert_eq!(
        outcome.stdout.lines().collect::<Vec<_>>(),
        expected.concat()
    );
    assert_eq!(outcome.status, 42);
    assert_eq!(fs::read_to_string(outcome.out.join("file"))?, "kept\n");
    assert_eq!(fs::read_to_string(host_file)?, "from the host\n");
    Ok(())
}

#[test]
fn a_kernel_folder_has_all_the_evidence() -> Result<()> {
    let guest = Guest::new("6.12")?;
    let folder = guest.kernel_folder()?;
    assert!(folder.ends_with(format!("debian-{}", guest.release())));
    for name in ["vmlinux", "ib_core", "ib_uverbs", "mlx5_ib"] {
        assert!(
            fs::read(folder.join(name))?.starts_with(&[0x9f, 0xeb]),
            "{name} is not BTF"
        );
    }
    for (name, line) in [
        ("kallsyms", " uverbs_copy_to\t[ib_uverbs]\n"),
        (
            "available_filter_functions",
            "\nuverbs_copy_to [ib_uverbs]\n",
        ),
        ("available_events", "\nsyscalls:sys_enter_ioctl\n"),
        ("config", "\nCONFIG_KPROBES=y\n"),
    ] {
        assert!(
            fs::read_to_string(folder.join(name))?.contains(line),
            "{name}"
        );
    }
    Ok(())
}
