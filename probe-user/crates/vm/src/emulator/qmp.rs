//! QEMU's monitor protocol (QMP), as far as saving and loading the devices' state needs it.

use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde_json::{Value, json};

/// How long QEMU may take over one command, or one migration.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The name under which QEMU holds the socket of a migration, and the URI for that.
const FD_NAME: &str = "devices";
const URI: &str = "fd:devices";

#[derive(Debug)]
pub struct Qmp {
    socket: BufReader<UnixStream>,
    is_negotiated: bool,
}

impl Qmp {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        set_time_limits(&socket)?;
        Ok(Self {
            socket: BufReader::new(socket),
            is_negotiated: false,
        })
    }

    pub fn pause(&mut self) -> io::Result<()> {
        self.execute("stop", json!({}), &[]).map(drop)
    }

    pub fn resume(&mut self) -> io::Result<()> {
        self.execute("cont", json!({}), &[]).map(drop)
    }

    /// Returns the state of a paused guest, except for the memory that it shares with this process.
    pub fn save_devices(&mut self) -> io::Result<Vec<u8>> {
        let mut state = Vec::new();
        self.start_migration("migrate")?.read_to_end(&mut state)?;
        self.finish_migration()?;
        Ok(state)
    }

    /// Gives that state to a QEMU that was started with `-incoming defer`.
    pub fn load_devices(&mut self, state: &[u8]) -> io::Result<()> {
        self.start_migration("migrate-incoming")?.write_all(state)?;
        self.finish_migration()
    }

    /// Returns this end of the migration's socket.
    fn start_migration(&mut self, command: &str) -> io::Result<UnixStream> {
        let capabilities =
            json!({"capabilities": [{"capability": "x-ignore-shared", "state": true}]});
        self.execute("migrate-set-capabilities", capabilities, &[])?;
        let (ours, theirs) = UnixStream::pair()?;
        set_time_limits(&ours)?;
        self.execute("getfd", json!({"fdname": FD_NAME}), &[theirs.as_raw_fd()])?;
        self.execute(command, json!({"uri": URI}), &[])?;
        Ok(ours)
    }

    fn finish_migration(&mut self) -> io::Result<()> {
        let start = Instant::now();
        while start.elapsed() < TIME_LIMIT {
            let migration = self.execute("query-migrate", json!({}), &[])?;
            match migration["status"].as_str() {
                Some("completed") => return Ok(()),
                Some("failed" | "cancelled") => {
                    let reason = &migration["error-desc"];
                    return Err(io::Error::other(format!("the migration failed: {reason}")));
                }
                _ => thread::sleep(Duration::from_millis(1)),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Sends a command, with `fds` attached, and returns its result.
    fn execute(&mut self, command: &str, arguments: Value, fds: &[RawFd]) -> io::Result<Value> {
        if !self.is_negotiated {
            self.is_negotiated = true;
            // QEMU discards what it is sent before its greeting.
            self.read_message()?;
            self.execute("qmp_capabilities", json!({}), &[])?;
        }
        let text = json!({"execute": command, "arguments": arguments}).to_string();
        let rights = (!fds.is_empty()).then_some(ControlMessage::ScmRights(fds));
        // A command is far smaller than the socket's buffer, so it is sent whole.
        sendmsg::<()>(
            self.socket.get_ref().as_raw_fd(),
            &[IoSlice::new(text.as_bytes())],
            rights.as_slice(),
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        let start = Instant::now();
        // Anything else that comes is an event.
        while start.elapsed() < TIME_LIMIT {
            let mut message = self.read_message()?;
            if let Some(result) = message.get_mut("return") {
                return Ok(result.take());
            }
            if let Some(reason) = message["error"]["desc"].as_str() {
                return Err(io::Error::other(format!(
                    "QEMU refused `{command}`: {reason}"
                )));
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn read_message(&mut self) -> io::Result<Value> {
        let mut line = String::new();
        if self.socket.read_line(&mut line)? == 0 {
            return Err(io::Error::other("QEMU has exited"));
        }
        Ok(serde_json::from_str(&line)?)
    }
}

fn set_time_limits(socket: &UnixStream) -> io::Result<()> {
    socket.set_read_timeout(Some(TIME_LIMIT))?;
    socket.set_write_timeout(Some(TIME_LIMIT))
}
