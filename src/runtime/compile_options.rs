//! The `CompileOptionsProto` for a module. Its fields are encoded by hand, and simply concatenated.

use crate::Target;
use memchr::memmem;

/// `executable_build_options { num_replicas: 1 num_partitions: 1 }` and
/// `compile_portable_executable: true`, so that the result runs on any one device.
const ANY_ONE_DEVICE: &[u8] = &[0x1a, 4, 0x20, 1, 0x28, 1, 0x20, 1];
/// XLA's CPU backend else stops at 256 bits:
/// `env_option_overrides { key: "xla_cpu_prefer_vector_width" value { int_field: 512 } }`.
const WIDEST_VECTORS: &[u8] = b"\x3a\x22\x0a\x1bxla_cpu_prefer_vector_width\x12\x03\x18\x80\x04";
/// Its `maximum` and `minimum` else lose a NaN:
/// `env_option_overrides { key: "xla_cpu_enable_fast_min_max" value { bool_field: false } }`.
const KEEP_NAN: &[u8] = b"\x3a\x21\x0a\x1bxla_cpu_enable_fast_min_max\x12\x02\x10\x00";

pub(super) fn encoded(target: Target, module: &[u8]) -> Vec<u8> {
    let options: &[_] = match target == Target::XlaCpu {
        true if may_round_by_width(module) => &[ANY_ONE_DEVICE, KEEP_NAN],
        true => &[ANY_ONE_DEVICE, KEEP_NAN, WIDEST_VECTORS],
        false => &[ANY_ONE_DEVICE],
    };
    options.concat()
}

/// At 512 bits the default plugin may end a row with a vector of two, for which it calls libm in place
/// of its own functions. A value's last bit would then depend on the shape. Text and bytecode both
/// spell out the ops' names, and a false match costs only speed.
fn may_round_by_width(module: &[u8]) -> bool {
    ["log", "exponential", "tanh"]
        .into_iter()
        .flat_map(|name| memmem::find_iter(module, name))
        .any(|at| !module[at..].starts_with(b"logical"))
}

#[cfg(test)]
mod tests {
    use super::may_round_by_width;
    use crate::{Op, Registry};

    #[test]
    fn dropout_gets_the_widest_vectors_and_normal_does_not() {
        let may_round = |op: Op, types: &[_]| {
            let module = crate::lower(&Registry::standard(), &op, types).unwrap();
            may_round_by_width(module.text().as_bytes())
        };
        assert!(!may_round(
            Op::new("Dropout").attr("drop_prob", 0.5),
            &["64xf32".parse().unwrap()]
        ));
        assert!(may_round(Op::new("Normal").attr("shape", 64), &[]));
    }
}
