//! Finding the layout of an event's record in whatever evidence is at hand.

use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_kernel::{
    Unit,
    record::{Field, Record},
    tracepoint::{self, CALLBACK, RECORD, SYSCALLS},
};

use crate::object::Target;

/// The functions that each class has. They take the arguments of its events' callbacks.
const CLASS_FUNCTIONS: [&str; 3] = ["__bpf_trace_", "perf_trace_", "trace_event_raw_event_"];
/// The last series whose system calls' records are known to end with the arguments that the table
/// gives. Later ones add fields for the strings that those point to.
const LAST_PLAIN_SYSCALLS: (u64, u64) = (6, 18);

pub enum Layouts {
    /// The record has one of these layouts. There are none if nothing shows it.
    OneOf(Vec<Record>),
    /// The record begins like this, and may have more fields.
    AtLeast(Record),
}

/// `home` has the event's callback type.
pub fn find(target: &Target<'_>, system: &str, event: &str, home: Option<Unit<'_>>) -> Layouts {
    if let Some(record) = target.kernel.event_format(system, event) {
        return Layouts::OneOf(vec![record]);
    }
    if system == SYSCALLS {
        return of_syscall(target, event).unwrap_or(Layouts::OneOf(Vec::new()));
    }
    let name = tracepoint::record_name(target.kernel, event);
    let named = |btf: &Btf| Record::of_struct(btf, btf.find(Kind::Struct, &name).next()?);
    // Two modules can each have a class of one name.
    let record = match home {
        Some(home) => named(home.btf).or_else(|| named(target.vmlinux())),
        None => target.find(named).map(|(_, record)| record),
    };
    let records = match record {
        Some(record) => Some(vec![record]),
        None => home.and_then(|home| by_prototype(target, event, home)),
    };
    Layouts::OneOf(records.unwrap_or_default())
}

fn of_syscall(target: &Target<'_>, event: &str) -> Option<Layouts> {
    let btf = target.vmlinux();
    let record = |class| {
        let id = btf
            .find(Kind::Struct, &tracepoint::record_of(class))
            .next()?;
        Record::of_struct(btf, id)
    };
    if event.starts_with("sys_exit_") {
        return Some(Layouts::OneOf(vec![record("syscall_exit")?]));
    }
    let count = kcompat_releases::syscalls::argument_count(event.strip_prefix("sys_enter_")?);
    let (mut record, word) = (record("syscall_enter")?, btf.pointer_size().0.max(1));
    let start = record.end().next_multiple_of(word);
    let arguments = count.filter(|&count| count > 0).map(|count| Field {
        name: "args".to_owned(),
        bytes: start..start + count * word,
        element: Some(word),
    });
    record.fields.extend(arguments);
    // Some 32-bit architectures pass a 64-bit argument as two.
    let is_whole = count.is_some()
        && word == 8
        && (target.kernel.version()).is_some_and(|one| one.series() <= LAST_PLAIN_SYSCALLS);
    Some(if is_whole {
        Layouts::OneOf(vec![record])
    } else {
        Layouts::AtLeast(record)
    })
}

/// The records of every class that `event` can be of. The kernel's build fails unless an event has
/// its class's prototype, so that rules out most.
fn by_prototype(target: &Target<'_>, event: &str, home: Unit<'_>) -> Option<Vec<Record>> {
    let btf = home.btf;
    let callback = btf
        .find(Kind::Typedef, &format!("{CALLBACK}{event}"))
        .next()?;
    let wanted = parameters(btf, btf.pointee(btf.resolve(callback).ok()?)?)?;
    // A class's struct is in vmlinux alone if that defines the same one.
    let units = [btf]
        .into_iter()
        .chain(home.module.map(|_| target.vmlinux()));
    let (mut records, mut is_matched) = (Vec::new(), false);
    for found in units.flat_map(Btf::definitions) {
        let class = found.name.strip_prefix(RECORD.as_bytes());
        let Some(class) = class.filter(|_| found.kind == Kind::Struct) else {
            continue;
        };
        let class = String::from_utf8_lossy(class);
        let prototype = |btf: &Btf| {
            let mut names = CLASS_FUNCTIONS
                .iter()
                .map(|start| format!("{start}{class}"));
            names.find_map(|name| btf.prototype(&name))
        };
        let own = prototype(btf).or_else(|| prototype(target.vmlinux()));
        match own.and_then(|own| parameters(btf, own)) {
            Some(own) if own != wanted => continue,
            Some(_) => is_matched = true,
            None => {}
        }
        records.push(Record::of_struct(btf, found.id)?);
    }
    is_matched.then_some(records)
}

/// What two prototypes must agree on. It is coarse, since BTF can hold several copies of one type.
#[derive(Eq, PartialEq)]
enum Parameter<'a> {
    PointerToStruct(&'a str),
    Other,
}

fn parameters(btf: &Btf, prototype: TypeId) -> Option<Vec<Parameter<'_>>> {
    let Type::Prototype { parameters, .. } = btf.get(btf.resolve(prototype).ok()?).ok()? else {
        return None;
    };
    let describe = |(_, ty)| {
        let Type::Pointer(pointee) = btf.get_shallow(btf.resolve(ty).ok()?).ok()? else {
            return Some(Parameter::Other);
        };
        Some(match btf.get_shallow(btf.resolve(pointee).ok()?).ok()? {
            Type::Record { name, .. } | Type::Forward { name, .. } => {
                Parameter::PointerToStruct(name)
            }
            _ => Parameter::Other,
        })
    };
    parameters.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use kcompat_kernel::{Cache, KernelSet, Spec};

    #[test]
    fn the_prototype_never_rules_out_the_real_class() {
        let mut set = KernelSet::default();
        let specs = ["6.1", "6.18"].map(|series| Spec::parse(series.as_ref()).unwrap());
        set.add(&specs, &Cache::default());
        assert_eq!(set.kernels.len(), 2);
        for kernel in &set.kernels {
            let (target, home) = (Target::new(kernel), kernel.vmlinux());
            let (mut classes, mut narrowed) = (std::collections::BTreeSet::new(), 0);
            for (class, event) in kernel.event_classes().unwrap().all() {
                let id = home
                    .btf
                    .find(Kind::Struct, &tracepoint::record_of(class))
                    .next();
                let Some(id) = id.filter(|_| class != event && classes.insert(class)) else {
                    continue;
                };
                if let Some(records) = by_prototype(&target, event, home) {
                    let real = Record::of_struct(home.btf, id).unwrap();
                    assert!(records.contains(&real), "{event} on {}", kernel.label());
                    narrowed += 1;
                }
            }
            assert!(narrowed > 50, "{narrowed} on {}", kernel.label());
        }
    }
}
