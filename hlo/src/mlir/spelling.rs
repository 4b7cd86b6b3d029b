//! Each op's attributes, in MLIR's syntax. None of it is a user's text.

use crate::{
    Function, Op, RngAlgorithm, TensorType,
    ir::{Direction, Sized},
    replaced,
    types::comma_separated,
};

pub(super) type Attributes = Vec<(&'static str, String)>;

pub(super) fn attributes(op: &Op, operands: &[TensorType], results: &[TensorType]) -> Attributes {
    let rank = operands.first().map_or(0, TensorType::rank);
    let zeros = vec![0usize; rank];
    let along = |ty: &TensorType, axis: usize| ty.shape()[axis].known().expect("the op is static");

    let padding = |axis, before: usize, after| {
        let [low, high, none] = [before, after, 0].map(|it| sizes(&replaced(&zeros, axis, it)));
        vec![("edge_padding_low", low), ("edge_padding_high", high), ("interior_padding", none)]
    };
    match op {
        Op::Constant(numbers) => {
            let ty = &results[0];
            let items: Vec<_> = numbers.iter().map(|number| number.literal(ty.dtype())).collect();
            let (open, close) = if ty.rank() == 0 { ("", "") } else { ("[", "]") };
            vec![("value", format!("dense<{open}{}{close}> : tensor<{ty}>", items.join(", ")))]
        }
        Op::Iota { axis } | Op::Sized(Sized::Iota { axis }) => {
            vec![("iota_dimension", axis.to_string())]
        }
        &Op::Map(Function::Compare(direction)) => comparison(direction, &operands[0]),
        Op::Broadcast { axes } => vec![("broadcast_dimensions", sizes(axes))],
        Op::Sized(Sized::Broadcast { axes, unchanged }) => {
            broadcast(axes, unchanged, &operands[0], &results[0])
        }
        Op::Transpose { permutation } => vec![("permutation", sizes(permutation))],
        &Op::Slice { axis, start } => {
            let limits =
                sizes(&replaced(results[0].shape(), axis, start + along(&results[0], axis)));
            let (starts, strides) = (sizes(&replaced(&zeros, axis, start)), sizes(&vec![1; rank]));
            vec![("start_indices", starts), ("limit_indices", limits), ("strides", strides)]
        }
        &Op::Pad { axis, before } => {
            padding(axis, before, along(&results[0], axis) - along(&operands[0], axis) - before)
        }
        &Op::Sized(Sized::Extend { axis, after }) => padding(axis, 0, after),
        Op::Concatenate { axis } | Op::SizeAlong { axis } => vec![("dimension", axis.to_string())],
        Op::DynamicSlice => vec![("slice_sizes", sizes(results[0].shape()))],
        Op::Gather { axes } => gather(axes, &operands[0], &operands[1]),
        Op::Scatter { axes } => scatter(axes, &operands[1], &operands[2]),
        Op::UpdateSlices => {
            let numbers = format!(
                "#stablehlo.scatter<update_window_dims = {:?}, \
                 scatter_dims_to_operand_dims = {:?}, index_vector_dim = 1>",
                Vec::from_iter(1..=rank),
                Vec::from_iter(0..along(&operands[1], 1))
            );
            vec![("scatter_dimension_numbers", numbers)]
        }
        Op::MapRegion => vec![("dimensions", sizes(&Vec::from_iter(0..rank)))],
        Op::Reduce { axes } => vec![("dimensions", sizes(axes))],
        Op::Sort { axis } => vec![("dimension", axis.to_string()), ("is_stable", "true".into())],
        &Op::RunningSum { axis } => {
            let window = replaced(&vec![1usize; rank], axis, along(&operands[0], axis));
            let padding: Vec<_> = window.iter().map(|size| [size - 1, 0]).collect();
            let padding = format!("dense<{padding:?}> : tensor<{rank}x2xi64>");
            vec![("window_dimensions", sizes(&window)), ("padding", padding)]
        }
        Op::Dot { batch, contracting } => dot(batch, contracting),
        Op::RngBitGenerator(algorithm) => {
            let name = if *algorithm == RngAlgorithm::Philox { "PHILOX" } else { "THREE_FRY" };
            vec![("rng_algorithm", format!("#stablehlo<rng_algorithm {name}>"))]
        }
        Op::Call { .. } => {
            vec![("mhlo.frontend_attributes", r#"{inlineable = "false"}"#.into())]
        }
        Op::Composite { name, attributes } => vec![
            ("name", format!("\"randhlo.{name}\"")),
            ("composite_attributes", attributes.clone()),
            ("version", "1 : i32".into()),
        ],
        _ => vec![],
    }
}

fn sizes(sizes: &[impl ToString]) -> String {
    match sizes {
        [] => "array<i64>".into(),
        _ => format!("array<i64: {}>", comma_separated(sizes)),
    }
}

fn broadcast(
    axes: &[usize],
    unchanged: &[usize],
    operand: &TensorType,
    result: &TensorType,
) -> Attributes {
    let is_known = |&axis: &usize| operand.shape()[axis] == 1 && result.shape()[axes[axis]] != 1;
    let repeated = Vec::from_iter((0..axes.len()).filter(is_known));
    vec![
        ("broadcast_dimensions", sizes(axes)),
        ("known_expanding_dimensions", sizes(&repeated)),
        ("known_nonexpanding_dimensions", sizes(unchanged)),
    ]
}

fn comparison(direction: Direction, operand: &TensorType) -> Attributes {
    let name = format!("{direction:?}").to_uppercase();
    let mut all =
        vec![("comparison_direction", format!("#stablehlo<comparison_direction {name}>"))];
    // Without this, StableHLO 1.13 folds a comparison of constants as if they were unsigned.
    if operand.dtype().is_signed() && !matches!(direction, Direction::Eq | Direction::Ne) {
        all.push(("compare_type", "#stablehlo<comparison_type SIGNED>".into()));
    }
    all
}

fn gather(axes: &[usize], table: &TensorType, indices: &TensorType) -> Attributes {
    let batch = indices.rank() - 1;
    let numbers = format!(
        "#stablehlo.gather<offset_dims = {:?}, collapsed_slice_dims = {axes:?}, \
         start_index_map = {axes:?}, index_vector_dim = {batch}>",
        Vec::from_iter(batch..batch + table.rank() - axes.len()),
    );
    let window = axes.iter().fold(table.shape().to_vec(), |all, &axis| replaced(&all, axis, 1));
    vec![("dimension_numbers", numbers), ("slice_sizes", sizes(&window))]
}

fn scatter(axes: &[usize], indices: &TensorType, updates: &TensorType) -> Attributes {
    let batch = indices.rank() - 1;
    let numbers = format!(
        "#stablehlo.scatter<update_window_dims = {:?}, inserted_window_dims = {axes:?}, \
         scatter_dims_to_operand_dims = {axes:?}, index_vector_dim = {batch}>",
        Vec::from_iter(batch..updates.rank()),
    );
    vec![("scatter_dimension_numbers", numbers)]
}

fn dot(batch: &[(usize, usize)], contracting: &[(usize, usize)]) -> Attributes {
    let sides = |pairs: &[(usize, usize)]| -> (Vec<_>, Vec<_>) { pairs.iter().copied().unzip() };
    let ((left_batch, right_batch), (left, right)) = (sides(batch), sides(contracting));
    let numbers = format!(
        "#stablehlo.dot<lhs_batching_dimensions = {left_batch:?}, \
         rhs_batching_dimensions = {right_batch:?}, lhs_contracting_dimensions = {left:?}, \
         rhs_contracting_dimensions = {right:?}>",
    );
    vec![("dot_dimension_numbers", numbers)]
}
