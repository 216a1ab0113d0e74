//! The number of arguments of each system call, from `syscalls.txt`.

/// Returns the least number of arguments that the system call `name` has. A later release may add
/// an argument, but never removes one.
pub fn argument_count(name: &str) -> Option<u64> {
    include_str!("syscalls.txt").lines().find_map(|line| {
        let (count, calls) = line.split_once(' ')?;
        let count = count.parse().ok()?;
        calls.split(' ').any(|call| call == name).then_some(count)
    })
}
