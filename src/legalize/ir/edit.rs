//! Changes to the IR.

use super::{Body, Node, Val, operands, ops, results};
use melior::{
    StringRef,
    ir::{
        Attribute, AttributeLike, Block, BlockLike, Identifier, Location, Operation, Region,
        RegionLike, RegionRef, Type, TypeLike, ValueLike,
        operation::{OperationBuilder, OperationLike, OperationMutLike, OperationRefMut},
    },
};

fn mutable<'c>(op: Node<'c>) -> OperationRefMut<'c, 'c> {
    // SAFETY: the op is live, and Rust holds no reference to its memory.
    unsafe { OperationRefMut::from_raw(op.to_raw()) }
}

fn context(location: Location) -> mlir_sys::MlirContext {
    // SAFETY: the location is live.
    unsafe { mlir_sys::mlirLocationGetContext(location.to_raw()) }
}

/// An op to create.
pub struct New<'n, 'c> {
    pub name: &'n str,
    pub operands: &'n [Val<'c>],
    pub results: &'n [Type<'c>],
    pub attributes: &'n [(String, Attribute<'c>)],
    /// How many empty regions it has.
    pub regions: usize,
}

impl<'n, 'c> New<'n, 'c> {
    pub fn op(name: &'n str, operands: &'n [Val<'c>], results: &'n [Type<'c>]) -> Self {
        Self { name, operands, results, attributes: &[], regions: 0 }
    }

    /// Creates it before `anchor`, with that op's location.
    pub fn before(self, anchor: Node<'c>) -> Node<'c> {
        let block = anchor.block().expect("only a module is in no block");
        block.insert_operation_before(anchor, self.build(anchor.location()))
    }

    pub fn at_end(self, block: Body<'c>, location: Location<'c>) -> Node<'c> {
        block.append_operation(self.build(location))
    }

    fn build(self, location: Location<'c>) -> Operation<'c> {
        let named = |(name, value): &(String, Attribute<'c>)| {
            let (context, name) = (context(location), StringRef::new(name).to_raw());
            // SAFETY: the context is live, and copies the name.
            (unsafe { Identifier::from_raw(mlir_sys::mlirIdentifierGet(context, name)) }, *value)
        };
        OperationBuilder::new(self.name, location)
            .add_operands(self.operands)
            .add_results(self.results)
            .add_attributes(&self.attributes.iter().map(named).collect::<Vec<_>>())
            .add_regions_vec((0..self.regions).map(|_| Region::new()).collect())
            .build()
            .expect("building fails only when it infers types")
    }
}

/// Parses text that this crate wrote, or that has been screened, in the context of `op`.
pub fn parse_attribute<'c>(op: Node<'c>, text: &str) -> Option<Attribute<'c>> {
    // MLIR's lexer reads the byte after the text.
    let text = std::ffi::CString::new(text).ok()?;
    let text = StringRef::from_c_str(&text).to_raw();
    super::with_context(op, |context| {
        let silence = context.attach_diagnostic_handler(|_| true);
        // SAFETY: the context is live, owns the result, and outlives `op`.
        let parsed = unsafe {
            Attribute::from_option_raw(mlir_sys::mlirAttributeParseGet(context.to_raw(), text))
        };
        context.detach_diagnostic_handler(silence);
        parsed
    })
}

pub fn parse_type<'c>(op: Node<'c>, text: &str) -> Type<'c> {
    let attribute = parse_attribute(op, text).filter(AttributeLike::is_type);
    let attribute = attribute.expect("the caller writes a valid type");
    // SAFETY: it is a type attribute.
    unsafe { Type::from_raw(mlir_sys::mlirTypeAttrGetValue(attribute.to_raw())) }
}

/// A string attribute, in the context of `op`.
pub fn string_of<'c>(op: Node<'c>, text: &str) -> Attribute<'c> {
    let (context, text) = (context(op.location()), StringRef::new(text).to_raw());
    // SAFETY: MLIR copies the text.
    unsafe { Attribute::from_raw(mlir_sys::mlirStringAttrGet(context, text)) }
}

/// An array attribute of `items`, in the context of `op`.
pub fn array<'c>(op: Node<'c>, items: &[Attribute<'c>]) -> Attribute<'c> {
    let items: Vec<_> = items.iter().map(AttributeLike::to_raw).collect();
    let (context, count) = (context(op.location()), items.len() as isize);
    // SAFETY: MLIR copies the items, which belong to this context.
    unsafe { Attribute::from_raw(mlir_sys::mlirArrayAttrGet(context, count, items.as_ptr())) }
}

pub fn set_attribute<'c>(op: Node<'c>, name: &str, value: Attribute<'c>) {
    mutable(op).set_attribute(name, value);
}

pub fn set_signature<'c>(function: Node<'c>, inputs: &[Type<'c>], outputs: &[Type<'c>]) {
    let [inputs, outputs] =
        [inputs, outputs].map(|types| types.iter().map(TypeLike::to_raw).collect::<Vec<_>>());
    // SAFETY: MLIR copies the types, which belong to this context.
    let attribute = unsafe {
        Attribute::from_raw(mlir_sys::mlirTypeAttrGet(mlir_sys::mlirFunctionTypeGet(
            context(function.location()),
            inputs.len() as isize,
            inputs.as_ptr(),
            outputs.len() as isize,
            outputs.as_ptr(),
        )))
    };
    set_attribute(function, "function_type", attribute);
}

pub fn append_operand<'c>(op: Node<'c>, value: Val<'c>) {
    mutable(op).set_operands(&[operands(op), vec![value]].concat());
}

/// Adds a block to a region of `op`.
pub fn append_block<'c>(op: Node<'c>, region: usize, arguments: &[Type<'c>]) -> Body<'c> {
    let arguments: Vec<_> = arguments.iter().map(|&ty| (ty, op.location())).collect();
    op.region(region).expect("the caller made the region").append_block(Block::new(&arguments))
}

pub fn replace_uses<'c>(old: &[Val<'c>], new: &[Val<'c>]) {
    for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
        // SAFETY: both values are live.
        unsafe { mlir_sys::mlirValueReplaceAllUsesOfWith(old.to_raw(), new.to_raw()) }
    }
}

/// Erases `op`, whose users take `values` instead.
pub fn replace<'c>(op: Node<'c>, values: &[Val<'c>]) {
    replace_uses(&results(op), values);
    erase(op);
}

/// Erases `op`, whose results must be unused.
pub fn erase(op: Node) {
    assert!(!results(op).into_iter().any(super::is_used), "an erased op has users");
    // SAFETY: nothing in the IR refers to the op, and MLIR takes it out of its block.
    unsafe { mlir_sys::mlirOperationDestroy(op.to_raw()) }
}

/// Replaces the blocks of `target` with those of `source`.
pub fn take_body<'c>(target: RegionRef<'c, '_>, source: RegionRef<'c, '_>) {
    // SAFETY: both regions are live, and the blocks have one owner before and after.
    unsafe { mlir_sys::mlirRegionTakeBody(target.to_raw(), source.to_raw()) }
}

/// Moves the ops of `block` before `anchor`, with `arguments` in place of its own, and returns the
/// operands of its terminator, which is erased.
pub fn splice<'c>(block: Body<'c>, arguments: &[Val<'c>], anchor: Node<'c>) -> Vec<Val<'c>> {
    replace_uses(&super::arguments(block), arguments);
    let mut moved = ops(block);
    let terminator = moved.pop().expect("the caller has checked the block");
    moved.into_iter().for_each(|op| mutable(op).move_before(anchor));
    let returned = operands(terminator);
    erase(terminator);
    returned
}

/// A copy of `op`, before `anchor`.
pub fn copy_before<'c>(op: Node<'c>, anchor: Node<'c>) -> Node<'c> {
    let block = anchor.block().expect("only a module is in no block");
    block.insert_operation_before(anchor, Operation::clone(&op))
}

/// Reports an error to the diagnostic handlers of the context of `op`.
pub fn emit_error(op: Node, message: &str) {
    let message = std::ffi::CString::new(message.replace('\0', "?")).unwrap_or_default();
    // SAFETY: the location is live, and MLIR copies the message.
    unsafe { mlir_sys::mlirEmitError(op.location().to_raw(), message.as_ptr()) }
}

pub fn move_to_end<'c>(op: Node<'c>, block: Body<'c>) {
    mutable(op).remove_from_parent();
    // SAFETY: out of its block the op has no owner.
    block.append_operation(unsafe { Operation::from_raw(op.to_raw()) });
}
