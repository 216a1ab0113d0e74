//! Parses a name as it is written in C, in a `SEC()`, for bpftrace, or in tracefs.

use anyhow::{Result, bail, ensure};
use kcompat_btf::Kind;

/// The kind of item that a keyword or a prefix restricts a name to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum KindFilter {
    Any,
    Named(Kind),
    Tracepoint,
    Constant,
}

/// A name in its canonical form.
#[derive(Debug, Eq, PartialEq)]
pub struct Name {
    pub filter: KindFilter,
    /// The system of a tracepoint.
    pub system: Option<String>,
    /// A name or a glob, then any members after dots.
    pub text: String,
}

const FUNCTION: KindFilter = KindFilter::Named(Kind::Function);

pub fn parse(typed: &str) -> Result<Name> {
    let text = typed.trim().trim_end_matches([';', ',', '{']).trim_end();
    if let Some(section) = arguments_of("SEC", text) {
        return attach_point(section.trim_matches('"').trim_start_matches('?'));
    }
    let text = match arguments_of("offsetof", text) {
        Some(arguments) => arguments.replacen(',', ".", 1),
        None => text.to_owned(),
    };
    let text = text.replace("->", ".").replace("::", ".");
    let mut words: Vec<_> = text.split_whitespace().collect();
    while let [_, _, ..] = words[..]
        && matches!(words[0], "const" | "volatile")
    {
        words.remove(0);
    }
    let first_word = words.first().filter(|_| words.len() > 1);
    let mut filter = first_word
        .and_then(|word| keyword(word))
        .unwrap_or(KindFilter::Any);
    if filter != KindFilter::Any {
        words.remove(0);
    }
    // Stars after a blank make a pointer. Without the blank they make a glob.
    while let [_, .., last] = words[..]
        && matches!(last.trim_start_matches('*'), "" | "const")
    {
        words.pop();
    }
    let text = words.join(" ");
    let mut text = text.split('.').map(str::trim).collect::<Vec<_>>().join(".");
    if let Some((name, _)) = text.strip_suffix(')').and_then(|call| call.split_once('(')) {
        // What comes before the name is the type of its result.
        let name = name.trim_end().rsplit(' ').next().unwrap_or(name);
        let after_stars = name.trim_start_matches('*');
        let is_declaration = !text.starts_with(name) || filter != KindFilter::Any;
        text = if is_declaration { after_stars } else { name }.to_owned();
        if filter != KindFilter::Tracepoint {
            filter = FUNCTION;
        }
    }
    ensure!(
        !text.is_empty(),
        "{typed:?} has no name in it; write NAME or TYPE.MEMBER"
    );
    if text.contains([':', '/']) {
        let name = attach_point(&text)?;
        ensure!(
            [KindFilter::Any, name.filter].contains(&filter),
            "{typed}: the keyword and the probe name different kinds of thing; drop one"
        );
        return Ok(name);
    }
    Ok(Name {
        filter,
        system: None,
        text,
    })
}

fn keyword(word: &str) -> Option<KindFilter> {
    match word {
        "tracepoint" => Some(KindFilter::Tracepoint),
        "constant" | "enumerator" => Some(KindFilter::Constant),
        _ => Kind::ALL
            .into_iter()
            .find(|kind| kind.keyword() == word)
            .map(KindFilter::Named),
    }
}

/// Returns `ARGUMENTS`, if `text` is `NAME(ARGUMENTS)`.
fn arguments_of<'a>(name: &str, text: &'a str) -> Option<&'a str> {
    let call = text.strip_prefix(name)?.trim_start();
    Some(call.strip_prefix('(')?.strip_suffix(')')?.trim())
}

/// Parses a libbpf section, a bpftrace probe, `SYSTEM:EVENT`, or an event's folder in tracefs.
fn attach_point(text: &str) -> Result<Name> {
    let in_tracefs = text
        .split_once("tracing/events/")
        .map(|(_, rest)| rest)
        .or_else(|| text.strip_prefix("events/"))
        .map(|rest| rest.trim_end_matches('/').trim_end_matches("/format"));
    let parts: Vec<_> = in_tracefs
        .unwrap_or(text)
        .split([':', '/'])
        .map(str::trim)
        .collect();
    let name = |filter, system: Option<&str>, text: &str| {
        Ok(Name {
            filter,
            system: system.map(str::to_owned),
            text: text.to_owned(),
        })
    };
    // Suffixes such as `.s` and `.multi` do not change the attach target.
    let program_type = parts[0].split('.').next().unwrap_or_default();
    match (program_type, &parts[1..]) {
        _ if parts.contains(&"") => {}
        (
            "kprobe" | "kretprobe" | "fentry" | "fexit" | "fmod_ret" | "fsession" | "kfunc"
            | "kretfunc" | "k" | "kr" | "f" | "fr",
            [function] | [_, function],
        ) => {
            let without_offset = function.split('+').next().unwrap_or(function);
            return name(FUNCTION, None, without_offset);
        }
        ("lsm" | "lsm_cgroup", [hook]) => return name(FUNCTION, None, &format!("bpf_lsm_{hook}")),
        ("tracepoint" | "tp" | "t", [system, event]) => {
            return name(KindFilter::Tracepoint, Some(system), event);
        }
        (
            "tracepoint" | "tp" | "tp_btf" | "raw_tracepoint" | "raw_tp" | "rawtracepoint" | "rt",
            [event] | [_, event],
        ) => return name(KindFilter::Tracepoint, None, event),
        ("ksyscall" | "kretsyscall", [call]) => bail!(
            "{text}: a system call's function is named by architecture; write '__*_sys_{call}'"
        ),
        ("uprobe" | "uretprobe" | "usdt", [_, ..]) => {
            bail!("{text}: its target is in user space, and not in a kernel")
        }
        (_, [event]) if !parts[0].contains(['.', '=']) && !event.contains('.') => {
            return name(KindFilter::Tracepoint, Some(parts[0]), event);
        }
        _ => {}
    }
    bail!("{text} is no name, SYSTEM:EVENT or probe; if it is a kernel, write `-k {text}`")
}
