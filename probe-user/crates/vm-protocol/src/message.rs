//! The host's requests and the init's replies.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most bytes of a file or of a command's output that one message carries.
pub const CHUNK_SIZE: usize = 256 << 10;

/// A message from the host. Unless it says otherwise, the reply is [`Reply::Done`] or
/// [`Reply::Failed`].
#[derive(Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Request {
    /// Sets the wall clock to a time since the Unix epoch.
    SetClock(Duration),
    /// Writes one chunk of a file.
    WriteFile {
        /// The file. Missing parent directories are created.
        path: String,
        /// Its permission bits.
        mode: u32,
        /// False for the first chunk, which creates or truncates the file.
        append: bool,
        /// The chunk.
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Reads a file. Its contents come first, as [`Reply::Data`] on [`Stream::Stdout`].
    ReadFile {
        /// The file.
        path: String,
        /// The size above which the read fails, so that an endless file ends.
        max_size: u64,
    },
    /// Creates a symbolic link.
    Symlink {
        /// What the link points to.
        target: String,
        /// The link. Missing parent directories are created.
        path: String,
    },
    /// Creates a directory, with any missing parents.
    CreateDir(String),
    /// Lifts the limits on locked memory and open files, for every later command.
    LiftLimits,
    /// Loads the kernel module at this path, and deletes the file.
    InsertModule(String),
    /// Runs a command. The replies are any number of [`Reply::Data`], then [`Reply::Exited`] or
    /// [`Reply::Signaled`]; or [`Reply::Failed`] if it cannot be started.
    Run(Command),
    /// Kills the running command, if there is one. It has no reply of its own.
    Kill,
}

/// A message from the init.
#[derive(Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Reply {
    /// The boot is complete. Sent once, unasked.
    Ready,
    /// The request succeeded.
    Done,
    /// The request failed with this `errno`.
    Failed(i32),
    /// A chunk of output.
    Data(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The command exited with this status.
    Exited(i32),
    /// The command was killed by this signal.
    Signaled(i32),
}

/// One of a command's output streams.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A program to run in the guest, as root and with `/dev/null` as its standard input.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Command {
    /// The program: a path in the guest, or a name on its `PATH`.
    pub program: String,
    /// Its arguments, without its name.
    pub args: Vec<String>,
    /// Variables to set. The default environment has only `PATH` and `HOME`.
    pub env: Vec<(String, String)>,
    /// Its working directory, which is created if it is missing.
    pub current_dir: String,
}

impl Command {
    /// Creates a command that runs `program` in `/`, with no arguments.
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            current_dir: "/".to_owned(),
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, path: impl Into<String>) -> Self {
        self.current_dir = path.into();
        self
    }
}
