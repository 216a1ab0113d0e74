//! A trace event, and the layout of its record by whichever evidence the kernel has.

use std::{fmt, sync::OnceLock};

use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_kernel::{
    Unit,
    record::{Field, Record},
    tracepoint::{self, CALLBACK, RECORD, SYSCALLS},
};
use kcompat_releases::{Release, hooks, syscalls};

use crate::kernel::KernelFacts;

/// The functions that each event class has. They take the arguments of its events' callbacks.
const CLASS_FUNCTIONS: [&str; 3] = ["__bpf_trace_", "perf_trace_", "trace_event_raw_event_"];

/// The event that a tracepoint program is attached to. It is displayed as `SYSTEM:EVENT`.
pub struct Event<'k> {
    system: String,
    name: String,
    /// The vmlinux or the module whose BTF has the type of the event's callback.
    unit: Option<Unit<'k>>,
    layouts: OnceLock<RecordLayouts>,
}

pub enum RecordLayouts {
    /// The record has one of these layouts. The list is empty if there is no evidence.
    OneOf(Vec<Record>),
    /// The record begins like this, and may have more fields.
    Prefix(Record),
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.system, self.name)
    }
}

impl<'k> Event<'k> {
    pub(super) fn new(system: &str, name: &str, unit: Option<Unit<'k>>) -> Self {
        Self {
            system: system.into(),
            name: name.into(),
            unit,
            layouts: OnceLock::new(),
        }
    }

    pub fn is_syscall(&self) -> bool {
        self.system == SYSCALLS
    }

    pub fn layouts(&self, facts: &KernelFacts<'_>) -> &RecordLayouts {
        let find = || {
            self.find_layouts(facts)
                .unwrap_or(RecordLayouts::OneOf(Vec::new()))
        };
        self.layouts.get_or_init(find)
    }

    fn find_layouts(&self, facts: &KernelFacts<'_>) -> Option<RecordLayouts> {
        if let Some(record) = facts.kernel.event_format(&self.system, &self.name) {
            return Some(RecordLayouts::OneOf(vec![record]));
        }
        if self.is_syscall() {
            return syscall_layouts(facts, &self.name);
        }
        let struct_name = tracepoint::record_name(facts.kernel, &self.name);
        let find = |btf: &Btf| record_named(btf, &struct_name);
        // Two modules can each have a class of one name.
        let record = match self.unit {
            Some(unit) => find(unit.btf).or_else(|| find(facts.vmlinux())),
            None => facts.find(&struct_name, find).map(|(_, record)| record),
        };
        // Without an image, Linux's source gives the class of an event in vmlinux.
        let record = record.or_else(|| {
            let class = hooks::event_class(facts.releases, &self.name)?;
            let record = record_named(facts.vmlinux(), &tracepoint::record_of(class))?;
            let candidates = records_by_prototype(facts, &self.name, self.unit?);
            (candidates.is_none_or(|all| all.contains(&record))).then_some(record)
        });
        Some(RecordLayouts::OneOf(match record {
            Some(record) => vec![record],
            None => records_by_prototype(facts, &self.name, self.unit?)?,
        }))
    }
}

fn record_named(btf: &Btf, name: &str) -> Option<Record> {
    Record::of_struct(btf, btf.find(Kind::Struct, name).next()?)
}

fn syscall_layouts(facts: &KernelFacts<'_>, event: &str) -> Option<RecordLayouts> {
    let btf = facts.vmlinux();
    let of_class = |class| record_named(btf, &tracepoint::record_of(class));
    if event.starts_with("sys_exit_") {
        return Some(RecordLayouts::OneOf(vec![of_class("syscall_exit")?]));
    }
    let count = syscalls::argument_count(event.strip_prefix("sys_enter_")?);
    let (mut record, word) = (of_class("syscall_enter")?, btf.pointer_size().0.max(1));
    let start = record.end().next_multiple_of(word);
    let arguments = count.filter(|&count| count > 0).map(|count| Field {
        name: "args".to_owned(),
        bytes: start..start + count * word,
        element: Some(word),
    });
    record.fields.extend(arguments);
    let ends_with_arguments = facts.kernel.version().is_some_and(|version| {
        let (major, minor) = version.series();
        Release(major, minor) <= hooks::LAST_PLAIN_SYSCALL_RECORDS
    });
    // Some 32-bit architectures pass a 64-bit argument as two.
    Some(if count.is_some() && word == 8 && ends_with_arguments {
        RecordLayouts::OneOf(vec![record])
    } else {
        RecordLayouts::Prefix(record)
    })
}

/// Returns the records of every class that `event` can belong to. The kernel's build fails unless an
/// event has its class's prototype, which rules out most.
fn records_by_prototype(
    facts: &KernelFacts<'_>,
    event: &str,
    unit: Unit<'_>,
) -> Option<Vec<Record>> {
    let btf = unit.btf;
    let callback = btf
        .find(Kind::Typedef, &format!("{CALLBACK}{event}"))
        .next()?;
    let wanted = parameters(btf, btf.pointee(btf.resolve(callback).ok()?)?)?;
    // A module's class has its struct in vmlinux alone if vmlinux defines the same one.
    let units = std::iter::once(btf).chain(unit.module.map(|_| facts.vmlinux()));
    let (mut records, mut has_match) = (Vec::new(), false);
    for definition in units.flat_map(Btf::definitions) {
        let class = definition.name.strip_prefix(RECORD.as_bytes());
        let Some(class) = class.filter(|_| definition.kind == Kind::Struct) else {
            continue;
        };
        let class = String::from_utf8_lossy(class);
        let find_prototype = |btf: &Btf| {
            (CLASS_FUNCTIONS.iter()).find_map(|prefix| btf.prototype(&format!("{prefix}{class}")))
        };
        let prototype = find_prototype(btf).or_else(|| find_prototype(facts.vmlinux()));
        match prototype.and_then(|prototype| parameters(btf, prototype)) {
            Some(parameters) if parameters != wanted => continue,
            Some(_) => has_match = true,
            None => {}
        }
        records.push(Record::of_struct(btf, definition.id)?);
    }
    has_match.then_some(records)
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
    let classify = |(_, ty)| {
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
    parameters.into_iter().map(classify).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use kcompat_kernel::{Cache, KernelSet, Spec};

    use super::*;

    #[test]
    fn the_prototype_never_rules_out_the_real_class() {
        let mut set = KernelSet::default();
        let specs = ["6.1", "6.18"].map(|series| Spec::parse(series.as_ref()).unwrap());
        set.add(&specs, &Cache::default());
        assert_eq!(set.kernels.len(), 2);
        for kernel in &set.kernels {
            let (facts, vmlinux) = (KernelFacts::new(kernel), kernel.vmlinux());
            let (mut classes, mut narrowed) = (BTreeSet::new(), 0);
            for (class, event) in kernel.event_classes().unwrap().all() {
                if class != event
                    && classes.insert(class)
                    && let Some(real) = record_named(vmlinux.btf, &tracepoint::record_of(class))
                    && let Some(records) = records_by_prototype(&facts, event, vmlinux)
                {
                    assert!(records.contains(&real), "{event} on {}", kernel.label());
                    narrowed += 1;
                }
            }
            assert!(narrowed > 50, "{narrowed} on {}", kernel.label());
        }
    }
}
