//! Messages about what the verifier refuses, and about what the prediction does not model.

use super::text::{Mood, Text, text};
use crate::diagnostic::{
    ArgumentRefusal, CallFault, CriticalSection, Expected, ModelGap, Pointee, VerifierFault,
};

const TEST_FOR_NULL: &str = "compare the pointer with NULL first";
const BOUND_IT: &str =
    "compare the index or the size with a constant, or mask it, just before this";
const COPY_IT: &str = "copy the memory with bpf_probe_read_kernel or BPF_CORE_READ";
const SEE_THE_LOG: &str = "check it with a kernel that boots, to see the verifier's log";

pub fn fault(fault: &VerifierFault, mood: Mood) -> Text {
    use VerifierFault::*;
    match fault {
        UnsetRegister(number) => text(
            format!("it reads r{number}, which holds nothing here"),
            "initialise each variable, and return a value on every path",
        ),
        FramePointerWritten => text(
            "it changes the frame pointer",
            "copy r10 to another register first",
        ),
        InvalidOperand => text(
            "an instruction has an operand that the kernel does not allow",
            SEE_THE_LOG,
        ),
        EndlessLoop => text(
            "a loop can come round with nothing changed, so it may never end",
            "count the turns, and leave the loop at a constant limit",
        ),
        MaybeNull(pointee) => text(
            format!("it uses {}, which may be null", pointer(pointee)),
            TEST_FOR_NULL,
        ),
        NotAccessible(Pointee::Number) => text(
            "it dereferences a number, or a pointer that is no longer valid",
            "copy kernel memory with bpf_probe_read_kernel, and get a pointer anew after a call that releases or moves its memory",
        ),
        NotAccessible(pointee) => text(
            format!("it may not dereference {}", pointer(pointee)),
            COPY_IT,
        ),
        Arithmetic(pointee) => text(
            format!(
                "the verifier does not allow this arithmetic on {}",
                pointer(pointee)
            ),
            "only add a bounded number to a pointer, or subtract one",
        ),
        Moved(pointee) => text(
            format!(
                "it uses {} with an offset that is not allowed there",
                pointer(pointee)
            ),
            "use the pointer as it was given, and name the member in the access itself",
        ),
        Misaligned(pointee) => text(
            format!("an access through {} is not aligned", pointer(pointee)),
            "align the variable, or copy it byte by byte",
        ),
        ReadOnly(pointee) => text(
            format!(
                "it writes through {}, where it may only read",
                pointer(pointee)
            ),
            "work on a copy",
        ),
        WriteOnly(pointee) => text(
            format!(
                "it reads through {}, where it may only write",
                pointer(pointee)
            ),
            "create the map without BPF_F_WRONLY_PROG",
        ),
        MixedPointers => text(
            "one instruction goes through different types of pointer on different paths",
            "put barrier() after each of the accesses, so that the compiler keeps them apart",
        ),
        PartialSpill => text(
            "it stores or loads only a part of a pointer on the stack",
            "keep the pointer in a variable of 8 bytes",
        ),
        StackEscapes => text(
            "a pointer to a function's stack outlives the function",
            "have the caller pass the buffer in",
        ),
        UnwrittenStack => text(
            "it reads stack that it has not written",
            "clear the variable with __builtin_memset, which also covers a struct's padding",
        ),
        OutOfBounds {
            pointee,
            size,
            reach,
        } => out_of_bounds(pointee, *size, *reach),
        ContextAccess {
            offset,
            size,
            is_write,
        } => {
            let verb = if *is_write { "write" } else { "read" };
            text(
                format!(
                    "this type of program may not {verb} {size} bytes at offset {offset} of its context"
                ),
                "use a member that this type of program has, with the member's own size",
            )
        }
        ContextMemberMissing {
            context,
            member,
            since,
        } => text(
            format!(
                "the kernel {} {context}.{member}, which came with Linux {since}",
                mood.has_no
            ),
            "test for it with bpf_core_field_exists first",
        ),
        NoMemberAt { name, offset, size } => text(
            format!(
                "the {size} bytes at offset {offset} of struct {name} are not one member that it may access"
            ),
            COPY_IT,
        ),
        StructNeedsGpl(name) => text(
            format!(
                "only a program under a GPL-compatible licence may read struct {name} directly"
            ),
            "state such a licence in the section `license`",
        ),
        SpecialField(pointee) => text(
            format!(
                "an access through {} touches a lock, a timer or a kptr",
                pointer(pointee)
            ),
            "copy the other members one by one, and leave that one to its helpers",
        ),
        Call(name, fault) => call(name, fault),
        Leak(name) => text(
            format!("what {name} returns is not released on every path"),
            "release it before each return, and before a tail call",
        ),
        SectionNotEnded(held) => text(
            format!("it can end while {}", section(*held)),
            "undo that before each return",
        ),
        Result {
            allowed,
            range,
            is_callback,
        } => {
            let who = if *is_callback { "a callback" } else { "it" };
            let result = match *range {
                None => "a pointer".to_owned(),
                Some((i64::MIN, i64::MAX)) => "any number".to_owned(),
                Some(range) => numbers(range),
            };
            text(
                format!(
                    "{who} can return {result}, and may return only {}",
                    numbers(*allowed)
                ),
                "compare the result with the limits before returning it",
            )
        }
        TooManyFrames(limit) => text(
            format!("its calls nest more than {limit} deep"),
            "mark some of the functions __always_inline",
        ),
        NeedsIntegerResult(name) => text(
            format!("{name} has a tail call or a classic load, and so has to return an integer"),
            "have it return an int, and build with -g",
        ),
        HandlerCalled(name) => text(
            format!("the exception handler {name} is also called directly"),
            "move the shared code to a third function",
        ),
        Recursion(name) => text(format!("{name} calls itself"), "use a loop"),
        StackTooLarge { bytes, limit } => text(
            format!(
                "its nested calls take {bytes} bytes of stack together, and {limit} is the limit"
            ),
            "keep large variables in a per-CPU array",
        ),
        Unmodelled(what) => text(
            format!("the prediction does not model {}", construct(what)),
            "give the kernel's image, with QEMU installed: booting it decides",
        ),
    }
}

fn numbers((min, max): (i64, i64)) -> String {
    if min == max {
        min.to_string()
    } else {
        format!("{min} to {max}")
    }
}

fn memory(pointee: &Pointee) -> String {
    match pointee {
        Pointee::Number | Pointee::Memory => "a buffer".to_owned(),
        Pointee::Context => "the context".to_owned(),
        Pointee::Stack => "the stack".to_owned(),
        Pointee::Map(name) => format!("the map {name}"),
        Pointee::MapKey(name) => format!("a key of the map {name}"),
        Pointee::MapValue(name) => format!("a value of the map {name}"),
        Pointee::GlobalData => "global data".to_owned(),
        Pointee::Packet => "the packet".to_owned(),
        Pointee::PacketEnd => "the packet's end".to_owned(),
        Pointee::Socket => "a socket".to_owned(),
        Pointee::Struct(name) if name.is_empty() => "a struct".to_owned(),
        Pointee::Struct(name) => format!("struct {name}"),
        Pointee::Function => "a function".to_owned(),
        Pointee::Dynptr => "a dynptr".to_owned(),
    }
}

fn pointer(pointee: &Pointee) -> String {
    match pointee {
        Pointee::Number => "a number".to_owned(),
        _ => format!("a pointer to {}", memory(pointee)),
    }
}

fn out_of_bounds(pointee: &Pointee, size: i64, reach: Option<(i64, i64)>) -> Text {
    let memory = memory(pointee);
    let (limit, help) = match pointee {
        Pointee::Packet => (
            format!("only {size} are known to be there"),
            "compare the end of the access with data_end first",
        ),
        _ => (format!("it has {size}"), BOUND_IT),
    };
    match reach {
        None => text(format!("an offset into {memory} is not bounded"), BOUND_IT),
        Some((start, end)) if *pointee == Pointee::Stack => text(
            format!(
                "it can access the stack from offset {start} to {end}, and its frame is from -{size} to 0"
            ),
            "keep the access inside the variable",
        ),
        Some((start, end)) => text(
            format!("it can access bytes {start} to {end} of {memory}, and {limit}"),
            help,
        ),
    }
}

fn section(section: CriticalSection) -> &'static str {
    match section {
        CriticalSection::SpinLock => "a spin lock is held",
        CriticalSection::Rcu => "the RCU read lock is held",
        CriticalSection::Preemption => "preemption is off",
    }
}

fn call(name: &str, fault: &CallFault) -> Text {
    const OTHER_PROGRAM: &str = "use another kind of program";
    match fault {
        CallFault::Argument(number, refusal) => {
            let (what, help) = argument(refusal);
            text(format!("argument {number} of {name} {what}"), help)
        }
        CallFault::WrongMap(map) => text(
            format!("{name} does not take the map {map} in this program"),
            "use a type of map that the helper is for",
        ),
        CallFault::NeedsSleepable => text(
            format!("{name} is only for sleepable programs"),
            OTHER_PROGRAM,
        ),
        CallFault::NeedsGpl => text(
            format!("{name} is only for programs under a GPL-compatible licence"),
            "state such a licence in the section `license`",
        ),
        CallFault::NotForProgramType => text(
            format!("{name} is not for this type of program"),
            OTHER_PROGRAM,
        ),
        CallFault::InCallback => text(
            format!("{name} may not be called from a callback"),
            "return from the callback first",
        ),
        CallFault::InSection(held) => text(
            format!("{name} may not be called while {}", section(*held)),
            "move the call out of that section",
        ),
        CallFault::OutsideSection(held) => text(
            format!("{name} may be called only while {}", section(*held)),
            "take the lock that goes with it first, on every path",
        ),
    }
}

fn argument(refusal: &ArgumentRefusal) -> (String, &'static str) {
    use ArgumentRefusal::*;
    match refusal {
        WrongType(wanted, actual) => (
            format!("is {}, and has to be {}", pointer(actual), expected(wanted)),
            "pass what the prototype asks for, and copy kernel memory to the stack first",
        ),
        MaybeNull(pointee) => (
            format!("is {}, which may be null", pointer(pointee)),
            TEST_FOR_NULL,
        ),
        Untrusted(pointee) => (
            format!("is {} that the verifier does not trust", pointer(pointee)),
            "pass the hook's own argument, or acquire a reference first",
        ),
        Unbounded => ("is a size that is not bounded".to_owned(), BOUND_IT),
        MaybeZero => (
            "is a size that may be 0".to_owned(),
            "test that the size is at least 1",
        ),
        NotConstant => ("has to be a constant".to_owned(), "pass a constant"),
        OutOfRange((min, max)) => (
            format!("has to be from {min} to {max}"),
            "test that it is, before the call",
        ),
        NotAcquired => (
            "holds no reference to release".to_owned(),
            "release only what the program acquired, and only once",
        ),
        InUse => ("is still in use".to_owned(), "release or destroy it first"),
        BadFormat => (
            "is a format that the kernel does not take".to_owned(),
            "give one argument for each conversion, and use only those of bpf_trace_printk",
        ),
    }
}

fn expected(expected: &Expected) -> String {
    match expected {
        Expected::Number => "a number",
        Expected::Memory => "a pointer to memory that it may use",
        Expected::Map => "a map",
        Expected::Context => "the context",
        Expected::Stack => "a pointer to the stack",
        Expected::Socket => "a socket",
        Expected::Struct(name) => return format!("a pointer to struct {name}"),
        Expected::Reservation => "a reservation in a ring buffer",
        Expected::Callback => "a static function",
        Expected::ConstantString => "a string in read-only data",
        Expected::Field(name) => return format!("a pointer to a {name} that the kernel knows of"),
        Expected::Dynptr => "a dynptr of the right kind",
        Expected::Iterator => "an iterator of the right kind",
        Expected::OwnObject => "an object that the program allocated",
    }
    .to_owned()
}

fn construct(construct: &ModelGap) -> String {
    match construct {
        ModelGap::Call(name) => return format!("this call of {name}"),
        ModelGap::GlobalFunction(name) => {
            return format!("the prototype of the global function {name}");
        }
        ModelGap::UnsizedMap(name) => {
            return format!("the map {name}, whose type or size the loader sets");
        }
        ModelGap::Access(pointee) => return format!("this access through {}", pointer(pointee)),
        ModelGap::NewerKernel(newest) => {
            return format!("kfuncs, trusted pointers and LSM results on kernels after {newest}");
        }
        ModelGap::UntypedContext => "the arguments of an attach target that is not known",
        ModelGap::Extension => "a program that replaces a function of another",
        ModelGap::Arena => "arenas",
        ModelGap::Exceptions => "exceptions without CONFIG_UNWINDER_ORC",
        ModelGap::Instruction => "this instruction",
        ModelGap::PrivateStack => "private stacks, which its calls need in order to fit",
        ModelGap::CpuCount => "the number of CPUs, which decides whether an index is in bounds",
        ModelGap::OldBounds => "variable offsets and sizes on kernels before 5.7",
        ModelGap::Complexity => {
            "whether the verifier gets through this many paths within its limit"
        }
    }
    .to_owned()
}
