//! Converts tracefs's `events/SYSTEM/EVENT/format` files to the lines of `event_formats`.
//!
//! Each event becomes one line: `SYSTEM:EVENT`, then `NAME:OFFSET:SIZE` for the common header and
//! for each field.

use std::{
    fmt::Write as _,
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Context as _, Result, ensure};

/// Returns the line for the `format` file of an event of `system`.
pub fn format_to_line(system: &str, format: &[u8]) -> Result<String> {
    const EXPECTED: &str = "it is not an event's format file; copy it again with `cat`";
    let text = String::from_utf8_lossy(format);
    let mut lines = text.lines().map(str::trim);
    let event = lines.find_map(|line| line.strip_prefix("name: "));
    let event = event.filter(|event| is_name(event) && is_name(system));
    let event = event.context(EXPECTED)?;

    let (mut header, mut fields, mut is_complete) = (0, String::new(), false);
    for line in lines {
        if line.starts_with("print fmt:") {
            is_complete = true;
            break;
        }
        let Some(line) = line.strip_prefix("field:") else {
            continue;
        };
        let (name, offset, size) =
            field(line).with_context(|| format!("cannot read the field `{line}`"))?;
        if fields.is_empty() && name.starts_with("common_") {
            header = offset.saturating_add(size);
        } else {
            write!(fields, " {name}:{offset}:{size}")?;
        }
    }
    // A file that was cut would describe a shorter record.
    ensure!(is_complete && header > 0, EXPECTED);
    Ok(format!("{system}:{event} common:0:{header}{fields}\n"))
}

/// Parses `DECLARATION; offset:N; size:N;`. A dynamic field is named as in its class's struct.
fn field(line: &str) -> Option<(String, u32, u32)> {
    let mut parts = line.split(';').map(str::trim);
    let declaration = parts.next()?;
    let mut number = |label| parts.next()?.strip_prefix(label)?.parse().ok();
    let (offset, size) = (number("offset:")?, number("size:")?);

    let (start, suffix) = match declaration.split_once('[') {
        // Older kernels print an array's length as the source has it, which can be any expression.
        Some((start, rest)) if declaration.ends_with(']') => {
            let len = rest.trim_end_matches(']').parse::<u32>();
            (start, len.map_or("[]".to_owned(), |len| format!("[{len}]")))
        }
        _ => (declaration, String::new()),
    };
    let name = start.trim_end().rsplit([' ', '*']).next();
    let name = name.filter(|name| is_name(name))?;
    let prefix = match declaration.split(' ').next() {
        Some("__data_loc") => "__data_loc_",
        Some("__rel_loc") => "__rel_loc_",
        _ => "",
    };
    Some((format!("{prefix}{name}{suffix}"), offset, size))
}

/// Whether `name` can be a word of a line, and a folder's name.
fn is_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"/:".contains(&byte);
    !matches!(name, "" | "." | "..") && name.bytes().all(is_plain)
}

/// Returns the line of one event in tracefs's `events` folder, if the event exists.
pub fn read_event(events: &Path, system: &str, event: &str) -> Result<Option<String>> {
    // ftrace's own records cannot be attached to.
    if !is_name(system) || !is_name(event) || system == "ftrace" {
        return Ok(None);
    }
    let path = events.join(system).join(event).join("format");
    let read = || match fs::read(&path) {
        Ok(format) => format_to_line(system, &format).map(Some),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error.into()),
    };
    read().with_context(|| path.display().to_string())
}

/// Returns the lines of every event in tracefs's `events` folder, sorted by name.
pub fn read_all(events: &Path) -> Result<String> {
    let mut text = String::new();
    for system in names_in(events)? {
        for event in names_in(&events.join(&system))? {
            text.extend(read_event(events, &system, &event)?);
        }
    }
    Ok(text)
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        other => other.with_context(|| folder.display().to_string())?,
    };
    let mut names: Vec<_> = (entries.flatten())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    Ok(names)
}

/// Whether `error` only means that there is no such event. Files such as `enable` lie among the
/// folders, and an event disappears when its module is unloaded.
fn is_absent(error: &io::Error) -> bool {
    const ENODEV: i32 = 19;
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(ENODEV)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: &str = "name: moved\nID: 7\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
        \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
        \tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n\
        \tfield:__u8 to[sizeof(struct in6_addr)];\toffset:24;\tsize:16;\tsigned:0;\n\
        \tfield:const void * common_page;\toffset:40;\tsize:8;\tsigned:0;\n\
        \tfield:__data_loc char[] path;\toffset:48;\tsize:4;\tsigned:0;\n\n\
        print fmt: \"field:%s\", REC->comm\n";
    const LINE: &str =
        "fs:moved common:0:8 comm[16]:8:16 to[]:24:16 common_page:40:8 __data_loc_path:48:4\n";

    #[test]
    fn a_format_becomes_one_line_unless_it_is_cut() {
        assert_eq!(format_to_line("fs", FORMAT.as_bytes()).unwrap(), LINE);
        for len in 0..FORMAT.find("print").unwrap() {
            assert!(
                format_to_line("fs", &FORMAT.as_bytes()[..len]).is_err(),
                "{len}"
            );
        }
    }

    #[test]
    fn only_events_are_read_from_a_tree() {
        let tree = tempfile::tempdir().unwrap();
        let events = tree.path();
        for folder in ["fs/moved", "ftrace/moved"] {
            fs::create_dir_all(events.join(folder)).unwrap();
            fs::write(events.join(folder).join("format"), FORMAT).unwrap();
        }
        for file in ["enable", "fs/enable"] {
            fs::write(events.join(file), "0").unwrap();
        }
        assert_eq!(read_all(events).unwrap(), LINE);
        assert_eq!(read_event(events, "fs", "../fs/moved").unwrap(), None);
    }
}
