//! The files in `hw_counters/` and `counters/`.

use kcompat_ebpf::{Call, SysfsFile, state, tag};

use super::{mad, take, text};
use crate::runtime::{Counter, Read, Via};

pub fn decode(mut read: Read, call: &Call, part: Option<&[u8]>) -> Option<Read> {
    let (file, _) = take::<SysfsFile>(part?).ok()?;
    let name = text(&file.name);
    // A failed read leaves old text behind, and one at the file's end gives the reader none.
    let value = text(&file.text).trim_end().parse().ok();
    let mut counter = Counter::new(&name, value.unwrap_or(0));
    if call.tag == tag::MAD_SYSFS {
        read.attribute = mad::attribute(call.mad.attribute);
        mad::describe_file(&mut counter, read.attribute);
    } else {
        read.cached = Some((call.state & state::HAS_DETAIL != 0).then_some(call.detail != 0));
    }
    match (call.result, value) {
        (0, _) => {}
        (1.., Some(_)) => read.counters.push(counter),
        _ => read.unavailable.push(counter.name),
    }
    read.port = text(&file.port).parse().ok();
    (read.via, read.file) = (Some(Via::Sysfs), Some(name));
    Some(read)
}

#[cfg(test)]
mod tests {
    use bytemuck::{Zeroable as _, bytes_of};

    use super::*;
    use crate::plan::ReadPath;

    fn read(content: &str, result: i32) -> Read {
        let mut file = SysfsFile::zeroed();
        file.name[..14].copy_from_slice(b"port_xmit_data");
        file.text[..content.len()].copy_from_slice(content.as_bytes());
        let call = Call {
            tag: tag::MAD_SYSFS,
            result,
            ..Call::zeroed()
        };
        decode(Read::new(ReadPath::Mad, 0), &call, Some(bytes_of(&file))).unwrap()
    }

    #[test]
    fn data_stays_in_its_own_unit() {
        assert_eq!(
            read("1000\n", 5).counters,
            [Counter::new("PortXmitData", 1000)]
        );
    }

    #[test]
    fn what_is_no_number_is_unavailable_and_not_zero() {
        for read in [read("N/A (no PMA)\n", 13), read("1000\n", -5)] {
            assert_eq!(read.counters, []);
            assert_eq!(read.unavailable, ["PortXmitData"]);
        }
    }
}
