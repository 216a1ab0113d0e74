//! What a cgroup's path says about the unit, container, pod and Slurm job that it belongs to.
//!
//! Each function takes the first name that fits. A unit or container may manage the cgroups below
//! its own, so the later names are of its choosing.

/// The types of systemd unit that have processes.
const UNIT_SUFFIXES: [&str; 5] = [".service", ".scope", ".socket", ".mount", ".swap"];
const CONTAINER_ID_LEN: usize = 64;
/// A SLUID is `s`, and 64 bits in base 32.
const SLUID_DIGITS: usize = 13;

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

/// Returns the system's unit, as `ps -o unit` shows it: the first name after the slices.
pub fn unit(path: &str) -> Option<&str> {
    let name = names(path).find(|name| !name.ends_with(".slice"))?;
    // systemd escapes a name that could be taken for a controller's file.
    let name = name.strip_prefix('_').unwrap_or(name);
    (UNIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))).then_some(name)
}

/// Returns the id in `ID`, `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`.
pub fn container_id(path: &str) -> Option<&str> {
    // conmon watches a container from outside, in a scope that is named after it.
    let mut names = names(path).filter(|name| !name.contains("conmon"));
    names.find_map(|name| {
        let id = name.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
        (id.len() == CONTAINER_ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(id)
    })
}

/// Returns the uid in `podUID`, or in `kubepods-CLASS-podUID.slice`, where it has underscores.
pub fn pod_uid(path: &str) -> Option<String> {
    let mut names = names(path).skip_while(|name| !name.contains("kubepods"));
    names.find_map(|name| {
        let (_, uid) = name.split(".slice").next()?.rsplit_once("pod")?;
        let digits = uid
            .chars()
            .filter(|&character| !matches!(character, '-' | '_'));
        (digits.clone().count() == 32 && digits.clone().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| uid.replace('_', "-"))
    })
}

/// Returns the number in `job_NUMBER` below one of Slurm's cgroups, or the SLUID that names a job's
/// cgroup from Slurm 26.05 on.
pub fn job_id(path: &str) -> Option<&str> {
    let is_sluid = |name: &str| {
        let is_digit = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
        (name.strip_prefix('s'))
            .is_some_and(|digits| digits.len() == SLUID_DIGITS && digits.bytes().all(is_digit))
    };
    let mut names = names(path).skip_while(|name| !name.contains("slurm"));
    names.find_map(|name| match name.strip_prefix("job_") {
        Some(id) => id.parse::<u32>().is_ok().then_some(id),
        None => is_sluid(name).then_some(name),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0d5c3f1e-7a42-4b8e-9c11-5f2a6e8d9b30";

    #[test]
    fn each_manager_is_recognised_under_both_cgroup_drivers() {
        let (id, escaped) = ("ab".repeat(32), UID.replace('-', "_"));
        let slice = "kubepods-burstable-podESCAPED.slice";
        let pod = format!("/kubepods.slice/kubepods-burstable.slice/{slice}");
        for (path, expected) in [
            ("/", "- - - -"),
            ("/system.slice/cron.service", "cron.service - - -"),
            ("/system.slice/_cpu.service", "cpu.service - - -"),
            (
                "/user.slice/user-7.slice/user@7.service/app.slice/a.scope",
                "user@7.service - - -",
            ),
            (
                "/system.slice/docker-ID.scope/system.slice/a.service",
                "docker-ID.scope ID - -",
            ),
            ("/docker/ID", "- ID - -"),
            (
                "/machine.slice/libpod-conmon-ID.scope",
                "libpod-conmon-ID.scope - - -",
            ),
            ("/kubepods/besteffort/podPOD/ID", "- ID POD -"),
            (
                &format!("{pod}/crio-ID.scope/container"),
                "crio-ID.scope ID POD -",
            ),
            (
                &format!("/system.slice/{slice}:cri-containerd:ID"),
                "- ID POD -",
            ),
            (
                "/system.slice/slurmstepd.scope/job_42/step_0/user",
                "slurmstepd.scope - - 42",
            ),
            (
                "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user",
                "slurmstepd.scope - - s5K1KKYAYG5D00",
            ),
            (
                "/system.slice/slurmstepd.scope/system",
                "slurmstepd.scope - - -",
            ),
            ("/slurm_node7/uid_1000/job_42/step_batch", "- - - 42"),
            ("/batch/job_42/podPOD", "- - - -"),
        ] {
            let fill = |text: &str| {
                (text.replace("ID", &id).replace("POD", UID)).replace("ESCAPED", &escaped)
            };
            let (path, pod) = (fill(path), pod_uid(&fill(path)));
            let found = [
                unit(&path),
                container_id(&path),
                pod.as_deref(),
                job_id(&path),
            ];
            assert_eq!(
                found.map(|part| part.unwrap_or("-")).join(" "),
                fill(expected),
                "{path}"
            );
        }
    }
}
