//! Collects ops into blocks, merging repeats and checking scopes on the way.

use super::{
    graph::{Matches, Rewrite},
    sizes::Symbols,
};
use crate::{
    Block, Error, Op, TensorType,
    ir::{Captures, Node, Number, ValueId},
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{cell::RefCell, collections::hash_map::Entry, ops::Range};
use typed_arena::Arena;

#[derive(Default)]
pub(crate) struct Recorder {
    /// What the running pass does to each new op.
    pub(super) rewrite: RefCell<Option<(Matches, Rewrite)>>,
    /// The dynamic sizes of the graph that is being compiled.
    pub symbols: RefCell<Option<Symbols>>,
    /// The types that tensors refer to.
    kept: Arena<TensorType>,
    values: RefCell<Vec<Value>>,
    scopes: RefCell<Vec<Scope>>,
    /// The first error.
    error: RefCell<Option<Error>>,
}

struct Value {
    ty: TensorType,
    /// What every element is, if that is known.
    known: Option<Number>,
    /// False once its block is closed.
    is_in_scope: bool,
}

type Signature = (Op, SmallVec<[ValueId; 3]>, SmallVec<[TensorType; 1]>);

struct Scope {
    block: Block,
    first_visible: ValueId,
    /// Ops merge only within a block, because a loop would carry a value from outside as state.
    made: FxHashMap<Signature, Range<ValueId>>,
}

impl Recorder {
    pub fn keep(&self, ty: TensorType) -> &TensorType {
        self.kept.alloc(ty)
    }

    /// What the running pass does to `op`. Once the build has failed, no pass sees another op.
    pub(super) fn rewrite_of(&self, op: &Op) -> Option<Rewrite> {
        let pass = self.rewrite.borrow();
        let (matches, rewrite) = pass.as_ref()?;
        (matches(op) && self.error.borrow().is_none()).then(|| rewrite.clone())
    }

    pub fn ty(&self, id: ValueId) -> TensorType {
        self.values.borrow()[id].ty.clone()
    }

    pub fn types(&self, ids: impl IntoIterator<Item = ValueId>) -> Vec<TensorType> {
        ids.into_iter().map(|id| self.ty(id)).collect()
    }

    pub fn known(&self, id: ValueId) -> Option<Number> {
        self.values.borrow().get(id)?.known
    }

    /// The op that made `id` and its operands, if that op is in the open block.
    pub fn origin(&self, id: ValueId) -> Option<(Op, Vec<ValueId>)> {
        let mut scopes = self.scopes.borrow_mut();
        let node =
            innermost(&mut scopes).block.nodes.iter().rfind(|it| it.results.contains(&id))?;
        Some((node.op.clone(), node.operands.to_vec()))
    }

    /// The arguments of the innermost block that captures nothing.
    pub fn function_arguments(&self) -> Range<ValueId> {
        let scopes = self.scopes.borrow();
        let function = scopes.iter().rfind(|it| it.block.captures == Captures::Forbidden);
        function.map_or(0..0, |it| it.block.arguments.clone())
    }

    pub fn fail(&self, error: Error) {
        self.error.borrow_mut().get_or_insert(error);
    }

    pub fn failure(&self) -> Option<Error> {
        self.error.borrow().clone()
    }

    /// Starts a block, and returns its arguments.
    pub fn open(&self, arguments: &[TensorType], captures: Captures) -> Range<ValueId> {
        let arguments = self.number(arguments, None);
        let mut scopes = self.scopes.borrow_mut();
        let outer = scopes.last().filter(|_| captures == Captures::Allowed);
        let first_visible = outer.map_or(arguments.start, |outer| outer.first_visible);
        let block =
            Block { arguments: arguments.clone(), captures, nodes: vec![], results: vec![] };
        // An unrolled cipher alone has about this many ops, and a growing table hashes each again.
        let room = if captures == Captures::Forbidden { 200 } else { 0 };
        let made = FxHashMap::with_capacity_and_hasher(room, Default::default());
        scopes.push(Scope { block, first_visible, made });
        arguments
    }

    pub fn close(&self, results: Vec<ValueId>) -> Block {
        self.require_visible(&results, "return");
        let Scope { block, .. } = self.scopes.borrow_mut().pop().expect("a block is closed once");
        let own = &mut self.values.borrow_mut()[block.arguments.start..];
        own.iter_mut().for_each(|value| value.is_in_scope = false);
        Block { results, ..block }
    }

    /// Adds an op to the open block, unless that has an equal one, and returns its results.
    pub fn append(&self, signature: Signature, regions: Vec<Block>) -> Range<ValueId> {
        let mut scopes = self.scopes.borrow_mut();
        let scope = innermost(&mut scopes);
        let entry = match scope.made.entry(signature) {
            Entry::Occupied(made) => return made.get().clone(),
            Entry::Vacant(entry) => entry,
        };
        let (op, operands, types) = entry.key();
        let known = match (op, &operands[..]) {
            (Op::Constant(numbers), []) if types[0].rank() == 0 => Some(numbers[0]),
            (_, &[only]) if op.only_moves() => self.known(only),
            _ => None,
        };
        let results = self.number(types, known);
        let (op, operands, may_merge) =
            (op.clone(), operands.clone(), regions.is_empty() && *op != Op::Copy);
        scope.block.nodes.push(Node { op, operands, regions, results: results.clone() });
        if may_merge {
            entry.insert(results.clone());
        }
        results
    }

    /// Makes `block` the open block's body without copying it, if that block is still empty and
    /// `operands` are its arguments. Otherwise it gives `block` back.
    pub fn adopt(&self, mut block: Block, operands: &[ValueId]) -> Result<Vec<ValueId>, Block> {
        let mut scopes = self.scopes.borrow_mut();
        let own = &mut innermost(&mut scopes).block;
        if !own.nodes.is_empty() || !own.arguments.clone().eq(operands.iter().copied()) {
            return Err(block);
        }
        block.rename(&block.arguments.clone(), operands);
        for id in block.nodes.iter().flat_map(|node| node.results.clone()) {
            self.values.borrow_mut()[id].is_in_scope = true;
        }
        own.nodes = block.nodes;
        Ok(block.results)
    }

    fn number(&self, types: &[TensorType], known: Option<Number>) -> Range<ValueId> {
        let mut values = self.values.borrow_mut();
        let first = values.len();
        values.extend(types.iter().map(|ty| Value { ty: ty.clone(), known, is_in_scope: true }));
        first..values.len()
    }

    pub fn require_visible(&self, ids: &[ValueId], op: &'static str) {
        let first = innermost(&mut self.scopes.borrow_mut()).first_visible;
        let values = self.values.borrow();
        if !ids.iter().all(|&id| id >= first && values.get(id).is_some_and(|it| it.is_in_scope)) {
            let detail = "an operand belongs to another region or function";
            self.fail(Error::bug(format!("stablehlo.{op}: {detail}")));
        }
    }
}

fn innermost(scopes: &mut [Scope]) -> &mut Scope {
    scopes.last_mut().expect("a builder exists only inside a block")
}
