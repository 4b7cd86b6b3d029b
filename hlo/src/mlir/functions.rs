//! The private functions of one module: named once, and shared when equal.

use crate::{
    Op, TensorType,
    builder::Recorder,
    ir::{self, ValueId},
};
use melior::{
    Context,
    ir::{
        Attribute, Block, BlockLike, Identifier, Location, Operation, Region, RegionLike, Type,
        attribute::{StringAttribute, TypeAttribute},
        operation::{OperationBuilder, OperationLike, OperationMutLike},
        r#type::FunctionType,
    },
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::{HashMap, HashSet};

/// An op, its operands and its last result's type. A line with no op starts or ends a block.
type Line = (Option<Op>, SmallVec<[usize; 3]>, Option<TensorType>);

/// A function's name and its body, with the values numbered from 0.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Structure(String, Vec<Line>);

impl Structure {
    pub fn of(name: &str, body: &ir::Block, recorder: &Recorder) -> Self {
        let mut structure = Self(name.into(), vec![]);
        structure.add(body, recorder, &mut FxHashMap::default());
        structure
    }

    fn add(
        &mut self,
        block: &ir::Block,
        recorder: &Recorder,
        numbers: &mut FxHashMap<ValueId, usize>,
    ) {
        numbers.extend(block.arguments.clone().zip(numbers.len()..));
        self.1
            .extend(block.arguments.clone().map(|id| (None, [][..].into(), Some(recorder.ty(id)))));
        for node in &block.nodes {
            node.regions.iter().for_each(|region| self.add(region, recorder, numbers));
            // The types of any earlier results follow from the operands and the regions.
            let (uses, ty) =
                (node.operands.iter().map(|id| numbers[id]), recorder.ty(node.results.end - 1));
            self.1.push((Some(node.op.clone()), uses.collect(), Some(ty)));
            numbers.extend(node.results.clone().zip(numbers.len()..));
        }
        self.1.push((None, block.results.iter().map(|id| numbers[id]).collect(), None));
    }
}

#[derive(Default)]
pub(super) struct Functions<'c> {
    taken: HashSet<String>,
    /// The last number appended to each name, so that the search for a free one is not quadratic.
    suffixes: HashMap<String, usize>,
    symbols: FxHashMap<Structure, String>,
    /// Built, but not yet in the module.
    waiting: Vec<Operation<'c>>,
}

impl<'c> Functions<'c> {
    /// Notes the symbols in the module's `body` as taken.
    pub fn read_symbols(&mut self, body: &Block<'c>) {
        let symbols = std::iter::successors(body.first_operation(), |op| op.next_in_block())
            .filter_map(|op| op.attribute("sym_name").ok())
            .map(|name| name.to_string().trim_matches('"').to_owned());
        self.taken.extend(symbols);
    }

    /// Takes `name` as a symbol, with a number after it if the module already has it.
    pub fn reserve(&mut self, name: &str) -> String {
        let mut symbol = name.to_owned();
        while !self.taken.insert(symbol.clone()) {
            let suffix = self.suffixes.entry(name.to_owned()).or_default();
            *suffix += 1;
            symbol = format!("{name}_{suffix}");
        }
        symbol
    }

    pub fn find(&self, structure: &Structure) -> Option<String> {
        self.symbols.get(structure).cloned()
    }

    /// Returns the new function's symbol. `no_inline` keeps MLIR's own inliner off it.
    pub fn add_private(&mut self, structure: Structure, body: Body<'c>, no_inline: bool) -> String {
        let (symbol, context) = (self.reserve(&structure.0), body.context);
        let mut function = body.into_function(&symbol, "private");
        if no_inline {
            // On a call, MLIR 22 prints it in a form that later versions refuse.
            function.set_attribute("no_inline", Attribute::unit(context));
        }
        self.waiting.push(function);
        self.symbols.insert(structure, symbol.clone());
        symbol
    }

    /// Adds the new functions to the module's `body`, callers first.
    pub fn commit(&mut self, body: &Block<'c>) {
        while let Some(function) = self.waiting.pop() {
            body.append_operation(function);
        }
    }
}

/// A block that ends in a `func.return`.
pub(super) struct Body<'c> {
    pub context: &'c Context,
    pub block: Block<'c>,
    pub arguments: Vec<Type<'c>>,
    pub results: Vec<Type<'c>>,
    pub location: Location<'c>,
}

impl<'c> Body<'c> {
    pub fn into_function(self, symbol: &str, visibility: &str) -> Operation<'c> {
        let context = self.context;
        let signature = FunctionType::new(context, &self.arguments, &self.results);
        let attributes = [
            ("sym_name", StringAttribute::new(context, symbol).into()),
            ("sym_visibility", StringAttribute::new(context, visibility).into()),
            ("function_type", TypeAttribute::new(signature.into()).into()),
        ];
        let attributes = attributes.map(|(name, value)| (Identifier::new(context, name), value));
        let function = OperationBuilder::new("func.func", self.location);
        built(function.add_attributes(&attributes).add_regions([region(self.block)]))
    }
}

pub(super) fn built(op: OperationBuilder) -> Operation {
    op.build().expect("building fails only when it infers types")
}

pub(super) fn region(block: Block) -> Region {
    let region = Region::new();
    region.append_block(block);
    region
}
