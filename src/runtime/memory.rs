use super::{Device, Error, Result, ffi};
use crate::Target;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The device memory that one run of an executable takes, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The arguments.
    pub arguments: u64,
    /// The results.
    pub results: u64,
    /// The results that take the place of a donated argument.
    pub aliased: u64,
    /// Everything in between.
    pub scratch: u64,
}

/// Refuses work of `needed` bytes that this machine, or this container, has no room for. Linux
/// grants such an allocation and then kills the process, so it must be refused beforehand.
pub fn check_memory(what: &str, needed: u64) -> Result<()> {
    const ALWAYS_FITS: u64 = 16 << 20;
    if needed <= ALWAYS_FITS {
        return Ok(());
    }
    let only_memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let Ok(system) = System::new_with_specifics(only_memory) else {
        return Ok(());
    };
    // A container's page cache can be reclaimed, so only what is resident counts against it.
    let in_container =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let available = system.available_memory().min(in_container.unwrap_or(u64::MAX));
    match needed <= available {
        true => Ok(()),
        false => Err(Error::OutOfMemory { what: what.to_owned(), needed, available }),
    }
}

impl Device {
    /// Refuses work that needs `on_device` bytes of this device's memory while it needs `on_host` of
    /// the host's. A device whose plugin gives no limit is taken to have room, unless it is the CPU.
    pub fn check_memory(&self, what: &str, on_device: u64, on_host: u64) -> Result<()> {
        if self.uses_host_memory() {
            return check_memory(what, on_device.saturating_add(on_host));
        }
        if let Some(available) = self.free_memory().filter(|&available| available < on_device) {
            let what = format!("on device {}, {what}", self.index());
            return Err(Error::OutOfMemory { what, needed: on_device, available });
        }
        check_memory(what, on_host)
    }

    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        self == other || self.uses_host_memory() && other.uses_host_memory()
    }

    fn uses_host_memory(&self) -> bool {
        self.client().target() == Target::XlaCpu && self.free_memory().is_none()
    }

    /// The header makes both the call and the limit optional.
    fn free_memory(&self) -> Option<u64> {
        let ask = args!(DeviceMemory { device: self.handle() });
        // SAFETY: the device is live.
        let stats = unsafe { self.api().call(ask) }.ok()?;
        let free = stats.bytes_limit.saturating_sub(stats.bytes_in_use).max(0);
        (stats.bytes_limit_is_set && stats.bytes_limit > 0).then_some(free.cast_unsigned())
    }
}

pub(super) fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    format!("{:.1} {}", bytes as f64 / 1024f64.powi(power as i32), UNITS[power as usize])
}
