//! Where the plugin is.

use super::{Error, Result};
use std::path::{Path, PathBuf};

const VARIABLE: &str = "RANDHLO_PJRT_PLUGIN";
/// The pinned wheel, as a line of a pip requirements file. `./dev` installs from the same file.
const REQUIREMENT: &str = include_str!("plugin-requirement.txt");
const PATH_IN_WHEEL: &str = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so";

/// The plugin's path: `explicit` if given, else `RANDHLO_PJRT_PLUGIN` if set, else the CPU plugin
/// in the user's data folder. If no file is there, the error gives the command that gets one.
pub fn find_plugin(explicit: Option<&Path>) -> Result<PathBuf> {
    let folder = dirs::data_dir().unwrap_or_default().join("randhlo/pjrt");
    let from_environment = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
    let (path, origin) = match (explicit, from_environment) {
        (Some(path), _) => (path.to_owned(), "the path given"),
        (None, Some(path)) => (path.into(), "from RANDHLO_PJRT_PLUGIN"),
        (None, None) => (folder.join(PATH_IN_WHEEL), "the default place"),
    };
    if path.is_file() {
        // The loader would look for a bare name in the system's folders instead.
        return Ok(std::path::absolute(&path).unwrap_or(path));
    }
    let advice = format!(
        "this puts XLA's CPU plugin in the default place:\n  \
         echo '{}' | python3 -m pip install --upgrade -r /dev/stdin --target '{}'",
        REQUIREMENT.trim(),
        folder.display().to_string().replace('\'', r"'\''")
    );
    Err(Error::PluginMissing { path, origin, advice })
}
