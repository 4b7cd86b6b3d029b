//! The private functions of one module: named once, shared when equal, added only when called.

use crate::builder::Op;
use melior::{
    Context,
    ir::{
        Block, BlockLike, Identifier, Location, Operation, Region, RegionLike, Type,
        attribute::{StringAttribute, TypeAttribute},
        operation::{OperationBuilder, OperationLike},
        r#type::FunctionType,
    },
};
use rustc_hash::FxHashMap;
use std::collections::{HashMap, HashSet};

/// A function's name and its ops, with values numbered from its first argument.
pub(super) type Structure = (String, Vec<Op>);

#[derive(Default)]
pub(super) struct Functions<'c> {
    taken: HashSet<String>,
    /// The last number appended to each name, so that the search for a free one is not quadratic.
    suffixes: HashMap<String, usize>,
    symbols: FxHashMap<Structure, String>,
    /// Built but not yet in the module, with the symbols that each calls.
    waiting: HashMap<String, (Operation<'c>, Vec<String>)>,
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

    /// The symbol of the function with this structure, which `build` makes if it is new.
    pub fn share(
        &mut self,
        structure: Structure,
        build: impl FnOnce(&str) -> (Operation<'c>, Vec<String>),
    ) -> String {
        if let Some(symbol) = self.symbols.get(&structure) {
            return symbol.clone();
        }
        let symbol = self.reserve(&structure.0);
        self.waiting.insert(symbol.clone(), build(&symbol));
        self.symbols.insert(structure, symbol.clone());
        symbol
    }

    /// Adds `callees`, and what they call, to the module's `body`.
    pub fn commit(&mut self, mut callees: Vec<String>, body: &Block<'c>) {
        while let Some(symbol) = callees.pop() {
            if let Some((function, more)) = self.waiting.remove(&symbol) {
                body.append_operation(function);
                callees.extend(more);
            }
        }
    }
}

/// A `func.func` around `body`, which ends in a `func.return` of `results`.
pub(super) fn function<'c>(
    context: &'c Context,
    symbol: &str,
    visibility: &str,
    body: Block<'c>,
    (arguments, results): (&[Type<'c>], &[Type<'c>]),
    location: Location<'c>,
) -> Operation<'c> {
    let signature = TypeAttribute::new(FunctionType::new(context, arguments, results).into());
    let attributes = [
        ("sym_name", StringAttribute::new(context, symbol).into()),
        ("sym_visibility", StringAttribute::new(context, visibility).into()),
        ("function_type", signature.into()),
    ];
    OperationBuilder::new("func.func", location)
        .add_attributes(&attributes.map(|(name, value)| (Identifier::new(context, name), value)))
        .add_regions([region(body)])
        .build()
        .expect("building fails only when it infers types")
}

pub(super) fn region(block: Block) -> Region {
    let region = Region::new();
    region.append_block(block);
    region
}
