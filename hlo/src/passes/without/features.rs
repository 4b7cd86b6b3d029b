//! The names of what a backend may lack.

use crate::{DType, Error, Result, quoted};

/// The ops of the StableHLO specification.
const OPS: &str = "abs add after_all all_gather all_reduce all_to_all and atan2 batch_norm_grad \
    batch_norm_inference batch_norm_training bitcast_convert broadcast broadcast_in_dim case cbrt \
    ceil cholesky clamp collective_broadcast collective_permute compare complex composite \
    concatenate constant convert convolution cosine count_leading_zeros custom_call divide dot \
    dot_general dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota dynamic_pad \
    dynamic_reshape dynamic_slice dynamic_update_slice exponential exponential_minus_one fft floor \
    gather get_dimension_size get_tuple_element if imag infeed iota is_finite log log_plus_one \
    logistic map maximum minimum multiply negate not optimization_barrier or outfeed pad \
    partition_id popcnt power real real_dynamic_slice recv reduce reduce_precision reduce_scatter \
    reduce_window remainder replica_id reshape reverse rng rng_bit_generator round_nearest_afz \
    round_nearest_even rsqrt scatter select select_and_scatter send set_dimension_size shift_left \
    shift_right_arithmetic shift_right_logical sign sine slice sort sqrt subtract tan tanh \
    transpose triangular_solve tuple uniform_dequantize uniform_quantize while xor";

/// A set of StableHLO's ops and element types.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features {
    ops: Vec<&'static str>,
    types: Vec<DType>,
}

impl Features {
    /// Each name is an op without its dialect, an element type, or `unsigned`.
    pub fn parse(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut features = Self::default();
        for name in names {
            let name = name.as_ref();
            match (OPS.split(' ').find(|&op| op == name), name.parse()) {
                (Some(op), _) => features.ops.push(op),
                (_, Ok(DType::Bool)) => {
                    return Err(Error::unsupported(
                        "every comparison gives `i1`, so no backend can lack it",
                    ));
                }
                (_, Ok(dtype)) => features.types.push(dtype),
                _ if name == "unsigned" => features.types.extend(DType::UNSIGNED),
                _ => return Err(unknown(name)),
            }
        }
        Ok(features)
    }

    /// Adds `types` to the set.
    pub fn add_types(&mut self, types: impl IntoIterator<Item = DType>) {
        self.types.extend(types);
    }

    /// Whether it has no op and no type.
    pub fn is_empty(&self) -> bool {
        self.ops.is_empty() && self.types.is_empty()
    }

    /// Whether it has any op.
    pub fn has_any_op(&self) -> bool {
        !self.ops.is_empty()
    }

    /// Whether it has the op of this name.
    pub fn has_op(&self, name: &str) -> bool {
        self.ops.contains(&name)
    }

    /// Whether it has this type.
    pub fn has_type(&self, dtype: DType) -> bool {
        self.types.contains(&dtype)
    }
}

fn unknown(name: &str) -> Error {
    let optional = DType::MOVABLE.iter().filter(|&&dtype| dtype != DType::Bool);
    let types = Vec::from_iter(optional.map(|dtype| dtype.name())).join(", ");
    Error::input(format!(
        "unknown feature {}; expected unsigned, an element type ({types}) or a StableHLO op ({})",
        quoted(name),
        OPS.replace(' ', ", ")
    ))
}
