//! Gives an aya program the offset of a kernel struct's member, which Rust eBPF has no CO-RE for.
//!
//! `read_format OBJECT COMMAND...` loads `xtask/programs/aya/read_format.rs`, runs the command, and
//! prints the `read_format` of the last perf event that was read.

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    use anyhow::Context as _;
    use aya::{EbpfLoader, maps::Array, programs::KProbe};

    let words: Vec<_> = std::env::args().skip(1).collect();
    let [object, program, arguments @ ..] = &words[..] else {
        anyhow::bail!("usage: read_format OBJECT COMMAND...");
    };

    let offset: u64 = kcompat::offset_of("perf_event.attr.read_format")?;
    let mut ebpf = EbpfLoader::new()
        .override_global("READ_FORMAT_OFFSET", &offset, true)
        .load_file(object)?;

    let probe: &mut KProbe = ebpf
        .program_mut("on_read")
        .context("no program")?
        .try_into()?;
    probe.load()?;
    probe.attach("security_perf_event_read", 0)?;
    std::process::Command::new(program)
        .args(arguments)
        .status()?;

    let last = Array::<_, u64>::try_from(ebpf.map("LAST_FORMAT").context("no map")?)?;
    println!("read_format {}", last.get(&0, 0)?);
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("eBPF needs Linux")
}
