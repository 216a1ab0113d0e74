//! Starts a guest: restores its snapshot, or else boots it and saves one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::emulator::Emulator;
use crate::error::BootError;
use crate::guest::Guest;
use crate::machine::{Accelerator, Machine};
use crate::{IS_SUPPORTED, image, initramfs};

/// Change this with the snapshot's format, or with the devices that `Emulator` adds.
const SNAPSHOT_FORMAT: &str = "kcompat-vm snapshot 1";

impl Machine {
    /// Starts a guest.
    ///
    /// With a folder for `snapshots`, it restores the snapshot of this image, these settings and
    /// this QEMU. If there is none, or it is damaged, it boots and saves one. Processes may share
    /// the folder. A folder that cannot be written is logged, and is not an error. Saving a snapshot
    /// deletes those that have not been used for 30 days.
    pub fn start(&self, snapshots: Option<&Path>) -> Result<Guest, BootError> {
        self.start_prepared(snapshots, b"", |_| Ok(()))
    }

    /// Like [`start`](Self::start), but calls `prepare` after a boot, so that its work is in the
    /// snapshot. `key` must change whenever that work does. If `prepare` fails, nothing is saved.
    pub fn start_prepared<E: From<BootError>>(
        &self,
        snapshots: Option<&Path>,
        key: &[u8],
        prepare: impl FnOnce(&mut Guest) -> Result<(), E>,
    ) -> Result<Guest, E> {
        if !IS_SUPPORTED {
            return Err(BootError::UnsupportedHost.into());
        }
        let snapshot = (snapshots.map(|folder| self.snapshot_path(folder, key)))
            .transpose()
            .map_err(|error| self.cannot_run(error))?;
        if let Some(path) = snapshot.as_deref().filter(|path| path.exists()) {
            match self.restore(path) {
                Ok(guest) => return Ok(guest),
                Err(error) => log::info!("cannot restore {}: {error}", path.display()),
            }
        }
        let mut guest = self.boot()?;
        prepare(&mut guest)?;
        if let Some(path) = snapshot
            && let Err(error) = guest.emulator.save(&path)
        {
            log::warn!(
                "cannot save the booted guest as {}: {error}",
                path.display()
            );
        }
        Ok(guest)
    }

    fn boot(&self) -> Result<Guest, BootError> {
        image::check(self.qemu.arch(), &self.image)?;
        let emulator = Emulator::boot(self, &self.image).map_err(|error| self.cannot_run(error))?;
        Ok(Guest::booted(
            emulator,
            self.memory_size(),
            self.boot_limit,
        )?)
    }

    fn restore(&self, snapshot: &Path) -> io::Result<Guest> {
        Guest::restored(Emulator::restore(self, snapshot)?, self.memory_size())
            .map_err(io::Error::other)
    }

    /// Names the snapshot by a hash of everything that its contents depend on.
    fn snapshot_path(&self, folder: &Path, key: &[u8]) -> io::Result<PathBuf> {
        let mut hasher = blake3::Hasher::new_derive_key(SNAPSHOT_FORMAT);
        let mut add = |bytes: &[u8]| {
            hasher.update(&bytes.len().to_le_bytes()).update(bytes);
        };
        add(key);
        add(&self.image);
        add(initramfs::compressed_init(self.qemu.arch()));
        add(self.kernel_command_line().as_bytes());

        let (version, binary) = (self.qemu.version()?, fs::metadata(self.qemu.program())?);
        add(version.line.as_bytes());
        add(format!("{} {:?}", binary.len(), binary.modified()?).as_bytes());
        for arg in self.hardware_args(version).iter().chain(&self.qemu_args) {
            add(arg.as_encoded_bytes());
        }
        if self.accelerator == Accelerator::Kvm {
            // The guest has seen the host's CPU, which may differ after a reboot.
            add(&fs::read("/proc/sys/kernel/random/boot_id")?);
        }
        Ok(folder.join(format!(
            "{:.32}.snapshot",
            hasher.finalize().to_hex().as_str()
        )))
    }

    fn cannot_run(&self, source: io::Error) -> BootError {
        BootError::Qemu {
            program: self.qemu.program().to_owned(),
            source,
        }
    }
}
