use super::{Error, Result};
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
    let Ok(system) = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()),
    ) else {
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

pub(super) fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    format!("{:.1} {}", bytes as f64 / 1024f64.powi(power as i32), UNITS[power as usize])
}
