//! Writes a `read` record as its derived `Serialize` would, but faster.
//!
//! serde_json scans and escapes each key anew, and that limits how many reads a second are recorded.
//! Here each key is a constant.

use serde::Serialize;

use super::read::{Counter, Read};

/// Writes `,"field":value` for each field of the struct. The compiler asks for all of them.
macro_rules! fields {
    ($output:ident, $value:ident: $type:ident {
        $($field:ident: $write:ident,)* $(; $($ignored:ident),*)?
    }) => {
        let $type { $($field,)* $($($ignored: _,)*)? } = $value;
        $($write($output, concat!(",\"", stringify!($field), "\":"), $field)?;)*
    };
}

type Result = serde_json::Result<()>;

pub(super) fn write(read: &Read<'_>, output: &mut Vec<u8>) -> Result {
    output.extend_from_slice(br#"{"type":"read""#);
    fields!(output, read: Read {
        probe: always,
        time_ns: always,
        duration_ns: always,
        pid: always,
        tid: always,
        cgroup_id: always,
        comm: always,
        device: always,
        port: always,
        error: always,
        flags: always,
        counters: counters_array,
        process_id: if_some,
        via: if_some,
        file: if_some,
        unavailable: if_any,
        cached: if_some,
        counter_id: if_some,
        attribute: if_some,
        source_lid: if_some,
        target_lid: if_some,
        target_device: if_some,
        target_port: if_some,
        port_select: if_some,
        mad_status: if_some,
        selected: if_some,
        cleared: if_some,
        read_format: if_some,
        time_enabled: if_some,
        time_running: if_some,
        netns: if_some,
        ; process
    });
    output.push(b'}');
    Ok(())
}

fn counters_array(output: &mut Vec<u8>, key: &str, counters: &[Counter<'_>]) -> Result {
    output.extend_from_slice(key.as_bytes());
    output.push(b'[');
    for (index, counter) in counters.iter().enumerate() {
        if index > 0 {
            output.push(b',');
        }
        let first_comma = output.len();
        fields!(output, counter: Counter {
            name: always,
            value: always,
            slot: if_some,
            saturated: if_true,
            event_id: if_some,
            cpu: if_some,
            id: if_some,
            lost: if_some,
            scaled: if_some,
        });
        output[first_comma] = b'{';
        output.push(b'}');
    }
    output.push(b']');
    Ok(())
}

#[inline(always)]
fn always(output: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) -> Result {
    output.extend_from_slice(key.as_bytes());
    serde_json::to_writer(output, value)
}

#[inline(always)]
fn if_some(output: &mut Vec<u8>, key: &str, value: &Option<impl Serialize>) -> Result {
    (value.as_ref()).map_or(Ok(()), |value| always(output, key, value))
}

#[inline(always)]
fn if_true(output: &mut Vec<u8>, key: &str, value: &bool) -> Result {
    if_some(output, key, &value.then_some(true))
}

#[inline(always)]
fn if_any(output: &mut Vec<u8>, key: &str, values: &[impl Serialize]) -> Result {
    if_some(output, key, &(!values.is_empty()).then_some(values))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Record;

    #[test]
    fn the_bytes_are_those_of_the_derived_serializer() {
        let full = r#"{"probe":"a","time_ns":1,"duration_ns":2,"pid":3,"tid":4,"cgroup_id":5,
            "comm":"\"\u0001é","device":"b","port":6,"error":"c","flags":7,"process_id":8,"via":"d",
            "counters":[{"name":"e","value":9},{"name":"f","value":18446744073709551615,"slot":10,
            "saturated":true,"event_id":11,"cpu":12,"id":13,"lost":14,"scaled":null}],"file":"g",
            "unavailable":["h","i"],"cached":null,"counter_id":15,"attribute":"j","source_lid":16,
            "target_lid":17,"target_device":"k","target_port":18,"port_select":19,"mad_status":20,
            "selected":["l"],"cleared":[],"read_format":21,"time_enabled":22,"time_running":23,
            "netns":24}"#;
        for text in ["{}", full] {
            let (read, mut written): (Read<'_>, _) =
                (serde_json::from_str(text).unwrap(), Vec::new());
            write(&read, &mut written).unwrap();
            assert_eq!(
                String::from_utf8(written).unwrap(),
                serde_json::to_string(&Record::Read(read)).unwrap()
            );
        }
    }
}
