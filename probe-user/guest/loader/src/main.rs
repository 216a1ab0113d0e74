//! Loads and attaches the programs of one eBPF object, with libbpf or aya. For guests only.
//!
//! `kcompat-check` embeds this program, and `kcompat-loader-protocol` defines its input and output.

mod aya;
mod libbpf;
mod map_size;
mod output;
mod target;

use std::{env, error::Error, fs};

use kcompat_loader_protocol::{Library, Request};
use libbpf_rs::ProgramType;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let (object, request) = match &arguments[..] {
        [object, request] => (object, request),
        [word] if word == "warm-up" => {
            // The verifier parses the kernel's BTF on its first run, which a saved guest is spared.
            let _ = ProgramType::SocketFilter.is_supported();
            libbpf::make_kernel_btf_mappable();
            return Ok(());
        }
        _ => return Err("usage: kcompat-loader OBJECT REQUEST | warm-up".into()),
    };
    let object = fs::read(object)?;
    let request: Request = serde_json::from_slice(&fs::read(request)?)?;

    match request.library {
        Library::Libbpf => libbpf::run(&object, &request),
        Library::Aya => aya::run(&object, &request)?,
    }
    Ok(())
}
