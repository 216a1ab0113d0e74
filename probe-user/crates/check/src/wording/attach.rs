//! Messages about attach targets: functions, LSM hooks, iterators, struct_ops and tracepoints.

use super::text::{GIVE_PACKAGES, Mood, Text, USE_KPROBE, text, uncertain};
use crate::diagnostic::{FunctionFault, HookFault, TracepointFault};

const HOOK_A_CALLER: &str =
    "hook a caller or a tracepoint instead, and list the two as alternatives in kcompat.toml";
const HOOK_ANOTHER: &str = "hook another function, or use a plain fentry or a kprobe";
const SKIP_PROGRAM: &str = "skip the program on this kernel";
const USE_CORE: &str = "read the record through its trace_event_raw struct with CO-RE, or take the offset from the event's format file";

pub fn function(name: &str, fault: &FunctionFault, mood: Mood) -> Text {
    use FunctionFault::*;
    let Mood {
        has_no, is_certain, ..
    } = mood;
    let no_trampoline = |reason| {
        text(
            format!("{name} {reason}, so no trampoline can go on it"),
            USE_KPROBE,
        )
    };
    match fault {
        Missing { may_be_unloaded } => {
            let cause = match (is_certain, may_be_unloaded) {
                (false, _) => "",
                (true, true) => ": it is inlined, removed, or in a module that is not loaded",
                (true, false) => ": it is inlined or removed",
            };
            text(
                format!("the kernel {has_no} function {name}{cause}"),
                HOOK_A_CALLER,
            )
        }
        NotInBtf => text(
            format!("the kernel {has_no} function {name} in its BTF"),
            USE_KPROBE,
        ),
        NoMatch => text(
            format!("the kernel {has_no} traceable function that matches {name}"),
            HOOK_A_CALLER,
        ),
        Suffixed { symbol, module } => {
            let exists = mood.choose("exists", "is listed");
            let module = module.as_ref().map(|name| format!(" in the module {name}"));
            let module = module.unwrap_or_default();
            text(
                format!("{name} {exists} only as {symbol}{module}, whose arguments may differ"),
                "find the suffixed name in the loader and attach a kprobe to that, or use kprobe.multi with a glob",
            )
        }
        Ambiguous { count, is_refused } => {
            let effect = match (is_refused, is_certain) {
                (true, true) => "this kernel refuses a kprobe on such a name",
                (true, false) => "this kernel may refuse a kprobe on such a name",
                (false, _) => "only the first gets the hook",
            };
            text(
                format!("{count} symbols are called {name}, and {effect}"),
                "attach by address, or hook a function whose name is unique",
            )
        }
        Notrace if is_certain => text(
            format!("{name} exists, and is not traceable"),
            HOOK_A_CALLER,
        ),
        Notrace => uncertain(format!(
            "{name} is not traceable, and the kernel may refuse a kprobe on it"
        )),
        TraceabilityUnknown => text(
            format!("no list of traceable functions (available_filter_functions) covers {name}"),
            GIVE_PACKAGES,
        ),
        SymbolUnchecked => uncertain(format!(
            "nothing shows that {name} is unique, and not on the kprobe blacklist"
        )),
        OnlyInBtf => uncertain(format!(
            "{name} is in the BTF, and in no list of available symbols"
        )),
        SyscallEntryUnknown => uncertain(format!(
            "the function of the system call {name} is not known"
        )),
        Nokprobe if is_certain => text(format!("{name} is on the kprobe blacklist"), HOOK_A_CALLER),
        Nokprobe => uncertain(format!(
            "{name} may be on the kprobe blacklist, as it is on other kernels"
        )),
        InsideInstruction(offset) => text(
            format!(
                "{name}+{offset} {} the start of an instruction",
                mood.is_not
            ),
            "take the offset from a disassembly of this kernel",
        ),
        NoPrototype if is_certain => text(
            format!("{name} exists, and no BTF describes it"),
            USE_KPROBE,
        ),
        NoPrototype => uncertain(format!("{name} exists, and no available BTF describes it")),
        Variadic => no_trampoline("takes any number of arguments"),
        ReturnsStruct => no_trampoline("returns a struct"),
        LargeStructArgument => no_trampoline("takes a struct of more than 16 bytes"),
        TooManyArguments => no_trampoline("takes more than 12 arguments"),
        UsedByTrampolines if is_certain => text(
            format!("{name} is called by trampolines, so none can go on it"),
            "hook another function, or use a kprobe",
        ),
        UsedByTrampolines => uncertain(format!("the kernel may refuse a trampoline on {name}")),
        Noreturn if is_certain => text(
            format!("{name} never returns, so the kernel refuses a hook on its return"),
            HOOK_ANOTHER,
        ),
        Noreturn => uncertain(format!(
            "the kernel may refuse a hook on the return of {name}"
        )),
        NotSleepable => text(
            format!(
                "{name} {} a function on which a program may sleep",
                mood.is_not
            ),
            HOOK_ANOTHER,
        ),
        NoErrorInjection { prefix } => {
            let does = mood.choose("does", "may");
            text(
                format!("{name} {does} not allow error injection, which {prefix} needs"),
                HOOK_ANOTHER,
            )
        }
    }
}

pub fn hook(name: &str, fault: &HookFault, mood: Mood) -> Text {
    use HookFault::*;
    let Mood { has_no, is_not, .. } = mood;
    let takes = mood.choose("takes", "may take");
    match fault {
        LsmMissing => text(
            format!("the kernel {has_no} security hook {name}"),
            SKIP_PROGRAM,
        ),
        LsmDisabled => text(
            format!("the security hook {name} {takes} no eBPF program on this kernel"),
            "use another hook",
        ),
        LsmNotSleepable => text(
            format!("the security hook {name} {is_not} one on which a program may sleep"),
            "name the section lsm/, and not lsm.s/",
        ),
        GplOnly => text(
            format!("{name} takes only programs under a GPL-compatible licence"),
            "state such a licence in the section `license`",
        ),
        IteratorNotSleepable => text(
            format!(
                "the iterator {name} {is_not} one in which a program may sleep, so the program loads and {} attach",
                mood.choose("does not", "may not")
            ),
            "name the section iter/, and not iter.s/",
        ),
        MemberUnsupported => text(
            format!("{name} {takes} no eBPF program"),
            "leave the member unset",
        ),
        IteratorMissing => text(format!("the kernel {has_no} iterator {name}"), SKIP_PROGRAM),
        StructOpsMissing { has_programs } => text(
            format!("the kernel {takes} no {name} from eBPF"),
            if *has_programs {
                SKIP_PROGRAM
            } else {
                "skip the object on this kernel"
            },
        ),
        MemberMissing => text(
            format!("the kernel {has_no} {name}"),
            "have the loader clear the member on this kernel",
        ),
        MemberChanged => text(
            format!("{name} {is_not} of the kind or size that the object declares"),
            "declare it as the kernel does",
        ),
    }
}

pub fn tracepoint(name: &str, fault: &TracepointFault, Mood { has_no, is_not, .. }: Mood) -> Text {
    use TracepointFault::*;
    match fault {
        Missing => text(
            format!("the kernel {has_no} tracepoint {name}"),
            "hook another tracepoint on this kernel, and list the two as alternatives in kcompat.toml",
        ),
        NoBtf => text(
            format!("no BTF describes the tracepoint {name}"),
            "use raw_tp on this kernel",
        ),
        NotFaultable => text(
            format!("the tracepoint {name} {is_not} one on which a program may sleep"),
            "drop the .s from the section's name",
        ),
        Unlisted => text(
            format!("no list of events (available_events) shows whether the kernel has {name}"),
            GIVE_PACKAGES,
        ),
        InUnloadedModule => text(
            format!("{name} is in a module, which has to be loaded first"),
            "load the module before the program",
        ),
        RecordUnknown { is_syscall } => text(
            format!("the program reads the record of {name}, whose layout is not known"),
            if *is_syscall {
                "give a fixture made as root with `kcompat import host` where the kernel runs"
            } else {
                GIVE_PACKAGES
            },
        ),
        ReadPastEnd { end, len } => text(
            format!("the program reads up to byte {end} of the record of {name}, which has {len}"),
            USE_CORE,
        ),
        FieldShifted {
            field,
            offset,
            usual,
        } => text(
            format!(
                "this kernel's records have a longer header, so {field} of {name} is at {offset} and not {usual}"
            ),
            USE_CORE,
        ),
        NoFieldAt(offset) => text(
            format!("the program reads at {offset} of the record of {name}, where no field begins"),
            USE_CORE,
        ),
    }
}

pub fn lsm_inactive(mood: Mood) -> Text {
    text(
        mood.choose(
            "bpf is not in CONFIG_LSM, so the program attaches and may never run",
            "bpf may not be in CONFIG_LSM, and the program then never runs",
        ),
        "boot with bpf in the lsm= parameter",
    )
}

pub fn module_not_loaded(item: &str, module: &str) -> Text {
    text(
        format!("{item} is in the module {module}, which has to be loaded first"),
        format!("run `modprobe {module}` before the program is loaded"),
    )
}
