//! `randhlo config`: where the wheel keeps the C library and its header.

use anyhow::{Context, Result};
use std::path::Path;

#[derive(clap::Args)]
#[group(required = true)]
pub struct Wanted {
    /// The compiler's flags, which find randhlo.h
    #[arg(long)]
    cflags: bool,
    /// The linker's flags, with a run path
    #[arg(long)]
    libs: bool,
    /// The folder of the CMake package, for randhlo_DIR
    #[arg(long)]
    cmake_dir: bool,
    /// The folder of randhlo.pc, for PKG_CONFIG_PATH
    #[arg(long)]
    pkgconfig_dir: bool,
}

/// A line for each thing that is wanted. Flags are quoted for a shell where they need it, as
/// pkg-config's are, and a folder is printed as it is.
pub fn lines(wanted: &Wanted, package: Option<&Path>) -> Result<String> {
    let advice =
        "only the wheel holds the C library; install it, and run the `randhlo` that it brings";
    let root = package.context(advice)?.display();
    let (include, lib) = (format!("{root}/include"), format!("{root}/lib"));
    let (quoted_include, quoted_lib) = (shlex::try_quote(&include)?, shlex::try_quote(&lib)?);
    let lines = [
        (wanted.cflags, format!("-I{quoted_include}\n")),
        (wanted.libs, format!("-L{quoted_lib} -Wl,-rpath,{quoted_lib} -lrandhlo_c\n")),
        (wanted.cmake_dir, format!("{lib}/cmake/randhlo\n")),
        (wanted.pkgconfig_dir, format!("{lib}/pkgconfig\n")),
    ];
    Ok(lines.into_iter().filter_map(|(is_wanted, line)| is_wanted.then_some(line)).collect())
}
