//! A module that was once HLO describes the arguments and results of `@main` in its own attributes.
//! XLA rejects it unless they describe the key too.

use super::widen;
use crate::legalize::{
    attributes,
    ir::{self, Node},
};
use melior::ir::{Attribute, operation::OperationLike};

const ROW_MAJOR: &str = "dense<[1, 0]> : tensor<2xindex>";

/// Call it when `@main`, which had `results` of its own, has gained the key.
pub fn describe_key<'c>(module: Node<'c>, results: usize) {
    let update = |name: &str, widen: &dyn Fn(Attribute<'c>) -> Option<Attribute<'c>>| {
        if let Some(widened) = module.attribute(name).ok().and_then(widen) {
            ir::set_attribute(module, name, widened);
        }
    };
    for (name, item) in [
        ("mhlo.spmd_parameters_shardings", "\"{replicated}\""),
        ("mhlo.xla_entry_computation_parameter_layouts", ROW_MAJOR),
        ("mhlo.xla_entry_computation_parameter_tiles", "[]"),
    ] {
        update(name, &|list| widen::with_item(module, list, item));
    }
    for (name, item) in [
        ("mhlo.xla_entry_computation_result_layout", ROW_MAJOR),
        ("mhlo.xla_entry_computation_result_tiles", "[]"),
    ] {
        update(name, &|list| with_result(module, list, results, item));
    }
    update("mhlo.spmd_output_sharding", &|it| widen::with_replicated_hlo(module, it, results));
    if results == 1 {
        update("mhlo.input_output_alias", &|aliases| into_first_result(module, aliases));
    }
}

/// To HLO several results are one tuple, so they are `[[a, b]]` where a single one is `[a]`.
fn with_result<'c>(
    module: Node<'c>,
    list: Attribute<'c>,
    results: usize,
    item: &str,
) -> Option<Attribute<'c>> {
    let each = match attributes::items(list)?[..] {
        [tuple] if results != 1 => tuple,
        _ => list,
    };
    Some(ir::array(module, &[widen::with_item(module, each, item)?]))
}

/// The only result has become element 0 of that tuple.
fn into_first_result<'c>(module: Node<'c>, aliases: Attribute<'c>) -> Option<Attribute<'c>> {
    let printed = (aliases.to_string())
        .replace("output_index = array<i64: ", "output_index = array<i64: 0, ")
        .replace("output_index = array<i64>", "output_index = array<i64: 0>");
    ir::parse_attribute(module, &printed)
}
