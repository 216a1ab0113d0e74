//! The process behind a call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cgroup;

/// A process as it was at a call. Ids and paths are those of the initial namespaces.
#[derive(
    Clone, Debug, Default, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(default)]
pub struct Process {
    /// The name of the main thread.
    pub process_comm: Option<String>,
    /// The real user id.
    pub uid: Option<u32>,
    pub ppid: Option<u32>,
    pub parent_comm: Option<String>,
    /// The words of the command line; null if its memory was paged out.
    pub cmdline: Option<Vec<String>>,
    /// The command line goes on past the 4096 bytes in `cmdline`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cmdline_truncated: bool,
    /// The cgroup's path; null if it is more than 32 deep.
    pub cgroup: Option<String>,
    /// The systemd unit in `cgroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The container in `cgroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_id: Option<String>,
    /// The Kubernetes pod in `cgroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// The Slurm job in `cgroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
}

/// The process of the later reads that have its `process_id`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct ProcessEntry {
    /// Unique between one `start` and the next.
    pub process_id: u64,
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub process: Process,
}

impl Process {
    /// Returns a process that has only the cgroup `path`, and what follows from it.
    pub fn in_cgroup(path: &str) -> Self {
        Self {
            cgroup: Some(path.to_owned()),
            unit: cgroup::unit(path).map(str::to_owned),
            container_id: cgroup::container_id(path).map(str::to_owned),
            pod_uid: cgroup::pod_uid(path),
            job_id: cgroup::job_id(path).map(str::to_owned),
            ..Self::default()
        }
    }

    /// Returns roughly the bytes that the process takes in memory.
    pub(crate) fn size(&self) -> usize {
        let words = self.cmdline.iter().flatten().map(|word| 40 + word.len());
        400 + 2 * self.cgroup.as_ref().map_or(0, String::len) + words.sum::<usize>()
    }

    /// Returns the most telling name for where the process runs, such as `job 42`.
    pub fn workload(&self) -> String {
        let job = self.job_id.as_ref().map(|id| format!("job {id}"));
        let pod = || Some(format!("pod {}", self.pod_uid.as_ref()?));
        let container = || Some(format!("container {:.12}", self.container_id.as_ref()?));
        let other = || self.unit.as_ref().or(self.cgroup.as_ref()).cloned();
        (job.or_else(pod).or_else(container).or_else(other)).unwrap_or_default()
    }

    /// Returns the command line as one line, with quotes around words that need them.
    pub fn command(&self) -> String {
        let quote = |word: &String| {
            let is_plain = !word.is_empty() && !word.contains([' ', '"', '\'', '\\']);
            if is_plain {
                word.clone()
            } else {
                format!("{word:?}")
            }
        };
        let mut words: Vec<_> = self.cmdline.iter().flatten().map(quote).collect();
        words.extend(self.cmdline_truncated.then(|| "...".to_owned()));
        words.join(" ")
    }

    /// Returns the parent's name and pid, such as `bash[7]`.
    pub fn parent(&self) -> String {
        let pid = self.ppid.map(|pid| format!("[{pid}]"));
        self.parent_comm.iter().cloned().chain(pid).collect()
    }
}
