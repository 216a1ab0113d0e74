//! The emulator's interface on a host other than Linux, where none can be created.

use std::io;
use std::path::Path;
use std::time::Instant;

use kcompat_vm_protocol::{ChannelError, Reply, Request};

use crate::console::Console;
use crate::error::Cause;
use crate::machine::Machine;

#[derive(Debug)]
pub(crate) struct Emulator(Console);

impl Emulator {
    pub fn boot(_: &Machine, _: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn restore(_: &Machine, _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn save(&mut self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn send(&mut self, _: &Request) -> Result<bool, ChannelError> {
        Ok(false)
    }

    pub fn receive(&mut self, _: Instant) -> Result<Option<Reply>, Cause> {
        Err(Cause::ShutDown)
    }

    pub fn console(&self) -> &Console {
        &self.0
    }

    pub fn kill(&mut self) {}
}
