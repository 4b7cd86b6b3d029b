//! Names the shared library, so that a program finds it by its run path and not where it was linked.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_VENDOR").as_deref() {
        Ok("apple") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/librandhlo_c.dylib")
        }
        _ => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librandhlo_c.so"),
    }
}
