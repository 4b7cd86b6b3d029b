//! Reading and editing IR, where melior has no call or one that panics on unusual text.
//!
//! A [`Node`] is a plain pointer, so the code above this keeps one rule: it does not use a node
//! after passing it, or an op around it, to [`erase`] or [`replace`].
#![expect(unsafe_code, reason = "the edge to MLIR's C API")]

mod edit;
mod text;

pub use edit::*;
pub use text::*;

use melior::{
    Context,
    ir::{
        Attribute, AttributeLike, BlockLike, BlockRef, Module, OperationRef, RegionLike, RegionRef,
        Type, Value, ValueLike, attribute::TypeAttribute, operation::OperationLike,
        r#type::FunctionType,
    },
};
use std::{iter::successors, mem::ManuallyDrop};

pub type Node<'c> = OperationRef<'c, 'c>;
pub type Val<'c> = Value<'c, 'c>;
pub type Body<'c> = BlockRef<'c, 'c>;
pub type Attributes<'c> = Vec<(String, Attribute<'c>)>;

/// An op's identity, until it is erased.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id(usize);

pub fn id(op: Node) -> Id {
    Id(op.to_raw().ptr.addr())
}

/// Runs `work` with the context of `op`.
pub fn with_context<'c, T>(op: Node<'c>, work: impl FnOnce(&Context) -> T) -> T {
    let context = op.context();
    // SAFETY: the context outlives its op, and `context` outlives the reference.
    work(unsafe { context.to_ref() })
}

/// Runs `work` with `op`, which must be a module, as one.
pub fn with_module<T>(op: Node, work: impl FnOnce(&Context, &Module) -> T) -> T {
    assert!(is_module(op));
    // SAFETY: the op is a live module, and is not dropped here.
    let module = unsafe { Module::from_raw(mlir_sys::mlirModuleFromOperation(op.to_raw())) };
    let module = ManuallyDrop::new(module);
    with_context(op, |context| work(context, &module))
}

pub fn is_module(op: Node) -> bool {
    name(op) == "builtin.module"
}

pub fn is_function(op: Node) -> bool {
    name(op) == "func.func"
}

pub fn is_call(op: Node) -> bool {
    name(op) == "func.call"
}

pub fn is_control_flow(op: Node) -> bool {
    matches!(hlo_name(op), Some("while" | "if" | "case"))
}

/// The name of an op of StableHLO or of its twin MHLO, without the dialect.
pub fn hlo_name<'c>(op: Node<'c>) -> Option<&'c str> {
    let name = name(op);
    name.strip_prefix("stablehlo.").or_else(|| name.strip_prefix("mhlo."))
}

pub fn blocks<'c>(region: RegionRef<'c, 'c>) -> impl Iterator<Item = Body<'c>> {
    successors(region.first_block(), |block| block.next_in_region())
}

pub fn ops<'c>(block: Body<'c>) -> Vec<Node<'c>> {
    successors(block.first_operation(), |op| op.next_in_block()).collect()
}

pub fn children<'c>(op: Node<'c>) -> Vec<Node<'c>> {
    op.regions().flat_map(blocks).flat_map(ops).collect()
}

/// The ops inside `op` in the order of the text, but for those inside a nested module.
pub fn descendants<'c>(op: Node<'c>) -> Vec<Node<'c>> {
    let (mut found, mut waiting) = (vec![], children(op));
    waiting.reverse();
    while let Some(next) = waiting.pop() {
        found.push(next);
        if next.region_count() > 0 && !is_module(next) {
            waiting.extend(children(next).into_iter().rev());
        }
    }
    found
}

/// The ops around `op` from the inside out, without the module.
pub fn ancestors<'c>(op: Node<'c>) -> impl Iterator<Item = Node<'c>> {
    successors(op.parent_operation(), |op| op.parent_operation()).take_while(|&op| !is_module(op))
}

pub fn operands<'c>(op: Node<'c>) -> Vec<Val<'c>> {
    op.operands().collect()
}

pub fn results<'c>(op: Node<'c>) -> Vec<Val<'c>> {
    op.results().map(Into::into).collect()
}

pub fn arguments<'c>(block: Body<'c>) -> Vec<Val<'c>> {
    (0..block.argument_count()).filter_map(|at| Some(block.argument(at).ok()?.into())).collect()
}

pub fn types<'c>(values: &[Val<'c>]) -> Vec<Type<'c>> {
    values.iter().map(ValueLike::r#type).collect()
}

/// The op that gives `value`, unless it is a block's argument.
pub fn definer<'c>(value: Val<'c>) -> Option<Node<'c>> {
    // SAFETY: the value is a live result, so it has an owner.
    let owner = || unsafe { Node::from_raw(mlir_sys::mlirOpResultGetOwner(value.to_raw())) };
    value.is_operation_result().then(owner)
}

/// The ops that take `value`. The IR must not change while the iterator is in use.
pub fn users<'c>(value: Val<'c>) -> impl Iterator<Item = Node<'c>> {
    use mlir_sys::{mlirOpOperandGetNextUse, mlirOpOperandGetOwner, mlirOpOperandIsNull};
    // SAFETY: the value is live, and a use is followed only if it is not null.
    unsafe {
        let present = |usage| (!mlirOpOperandIsNull(usage)).then_some(usage);
        let first = present(mlir_sys::mlirValueGetFirstUse(value.to_raw()));
        successors(first, move |&usage| present(mlirOpOperandGetNextUse(usage)))
            .map(|usage| Node::from_raw(mlirOpOperandGetOwner(usage)))
    }
}

pub fn is_used(value: Val) -> bool {
    users(value).next().is_some()
}

/// All that MLIR lists, which leaves out the properties of an unregistered op.
pub fn attributes<'c>(op: Node<'c>) -> Attributes<'c> {
    op.attributes().map(|(name, value)| (identifier(name).into_owned(), value)).collect()
}

/// The types of a function's arguments and of its results.
pub fn signature<'c>(function: Node<'c>) -> Option<(Vec<Type<'c>>, Vec<Type<'c>>)> {
    let ty = TypeAttribute::try_from(function.attribute("function_type").ok()?).ok()?;
    let ty = FunctionType::try_from(ty.value()).ok()?;
    let inputs = (0..ty.input_count()).filter_map(|index| ty.input(index).ok());
    let outputs = (0..ty.result_count()).filter_map(|index| ty.result(index).ok());
    Some((inputs.collect(), outputs.collect()))
}

/// The element at `index`, which must be within the shape of the dense `elements`.
pub fn dense_element<'c>(elements: Attribute<'c>, index: &[u64]) -> Attribute<'c> {
    assert!(elements.is_dense_elements());
    let (raw, rank) = (elements.to_raw(), index.len() as isize);
    let index = index.as_ptr().cast_mut();
    // SAFETY: MLIR only reads the index, and the second call only once the first has checked it.
    unsafe {
        assert!(mlir_sys::mlirElementsAttrIsValidIndex(raw, rank, index));
        Attribute::from_raw(mlir_sys::mlirElementsAttrGetValue(raw, rank, index))
    }
}

pub fn is_resource(attribute: Attribute) -> bool {
    // SAFETY: the attribute is live.
    unsafe { mlir_sys::mlirAttributeIsADenseResourceElements(attribute.to_raw()) }
}

/// Dense elements of `ty`, which must be a tensor of as many `i1` as there are `flags`.
pub fn dense_flags<'c>(ty: Type<'c>, flags: &[bool]) -> Attribute<'c> {
    let (ty, flags) =
        (melior::ir::TypeLike::to_raw(&ty), flags.iter().map(|&flag| i32::from(flag)));
    let (count, flags) = (flags.len() as isize, flags.collect::<Vec<_>>());
    // SAFETY: the type is live, and MLIR copies the flags.
    unsafe {
        Attribute::from_raw(mlir_sys::mlirDenseElementsAttrBoolGet(ty, count, flags.as_ptr()))
    }
}
