//! CO-RE relocations in both byte orders.

use crate::common::{Sandbox, programs::list};

#[test]
fn the_other_byte_order_is_skipped_and_a_kernel_with_no_object_fails() {
    let (sandbox, _) = Sandbox::with_objects("bpfeb");
    sandbox
        .kcompat("check branches.o -k 6.1 -k s390x --format json")
        .assert_status(1)
        .assert_verdicts(
            "either_state: skipped arch-other | ok
         by_arithmetic: skipped arch-other | warn global-fails
         by_member_that_is_set: skipped arch-other | fail field-missing
         *: fail nothing-applies",
        );
}

/// bpftool does not log the shifts, so this reads the bitfield with them, as a program would.
#[test]
fn the_shifts_extract_a_bitfield_in_either_byte_order() {
    for (target, kernel) in [("bpfel", "6.1"), ("bpfeb", "s390x")] {
        let (sandbox, _) = Sandbox::with_objects(target);
        let report = sandbox
            .kcompat(&format!(
                "check relocations.o -k {kernel} --relocations --format json"
            ))
            .json();
        let page = sandbox
            .kcompat(&format!("show task_struct -k {kernel} --format json"))
            .json();
        let members = list(&page["items"][0]["kernels"][0]["definitions"][0]["members"]);
        let bit = members
            .iter()
            .find(|member| member["name"] == "in_execve")
            .unwrap()["bit_offset"]
            .as_u64()
            .unwrap();
        let [offset, size, left, right] =
            ["byte_off", "byte_sz", "lshift_u64", "rshift_u64"].map(|kind| {
                let mut all = list(&report["results"])
                    .iter()
                    .flat_map(|result| list(&result["relocations"]));
                all.find(|relocation| {
                    relocation["path"] == "task_struct.in_execve" && relocation["kind"] == kind
                })
                .unwrap()["value"]
                    .as_u64()
                    .unwrap()
            });
        let loaded: u64 = if target == "bpfeb" {
            1 << (8 * (offset + size) - 1 - bit)
        } else {
            1 << (bit - 8 * offset)
        };
        assert_eq!(
            [loaded, !loaded].map(|word| word << left >> right),
            [1, 0],
            "{target}"
        );
    }
}
