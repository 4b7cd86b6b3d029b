//! Turns the builder's ops into MLIR ops, merging repeats and checking scopes on the way.

use super::{
    edit,
    functions::{self, Functions},
};
use crate::{
    Error, Result, TensorType,
    builder::{Captures, Emit, Op, ValueId},
};
use melior::{
    Context,
    ir::{
        Attribute, Block, BlockLike, Identifier, Location, Operation, Region, Type, Value,
        ValueLike, operation::OperationBuilder,
    },
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{cell::RefCell, ops::Range, rc::Rc};
use typed_arena::Arena;

pub(super) struct Emitter<'c, 'a, 'f> {
    types: Arena<TensorType>,
    state: RefCell<State<'c, 'a, 'f>>,
}

struct State<'c, 'a, 'f> {
    context: &'c Context,
    location: Location<'c>,
    functions: &'f mut Functions<'c>,
    /// `None` once the value's block is closed.
    values: Vec<Option<Value<'c, 'a>>>,
    scopes: Vec<Scope<'c>>,
    closed_regions: Vec<Region<'c>>,
    /// Every op so far, to tell equal functions by.
    history: Vec<Rc<Op>>,
    /// Types, and attributes by their text. Most recur, and MLIR is slow to find them.
    types: FxHashMap<TensorType, Type<'c>>,
    parsed: FxHashMap<String, Attribute<'c>>,
    /// The first error. From then on no op is made.
    error: Option<Error>,
}

struct Scope<'c> {
    block: Block<'c>,
    /// The first value made in the block, and the first that it may use.
    first_own: ValueId,
    first_visible: ValueId,
    history_start: usize,
    /// Per block: XLA would pass a value from outside through a loop, not recompute it.
    made: FxHashMap<Rc<Op>, Range<ValueId>>,
}

/// The live ops, ready to move into a block.
pub(super) struct Emitted<'c, 'a> {
    pub ops: Vec<Operation<'c>>,
    pub results: Vec<Value<'c, 'a>>,
    pub callees: Vec<String>,
}

impl<'c: 'a, 'a, 'f> Emitter<'c, 'a, 'f> {
    /// `operands` become the values 0, 1 and so on.
    pub fn new(
        context: &'c Context,
        location: Location<'c>,
        functions: &'f mut Functions<'c>,
        operands: &[Value<'c, 'a>],
    ) -> Self {
        let mut state = State {
            context,
            location,
            functions,
            values: vec![],
            scopes: vec![],
            closed_regions: vec![],
            history: vec![],
            types: FxHashMap::default(),
            parsed: FxHashMap::default(),
            error: None,
        };
        state.open(&[], Captures::Forbidden);
        state.values.extend(operands.iter().copied().map(Some));
        Self { types: Arena::new(), state: RefCell::new(state) }
    }

    pub fn finish(&self, results: Vec<ValueId>) -> Result<Emitted<'c, 'a>> {
        let mut state = self.state.borrow_mut();
        let values = state.visible(&results, "return").unwrap_or_default();
        let scope = state.close("return", results);
        if let Some(error) = state.error.take() {
            return Err(error);
        }
        let mut callees = vec![];
        edit::remove_dead_ops(&scope.block, &mut callees);
        let mut ops = edit::drain(scope.block);
        // The return was there only to keep the results alive.
        ops.pop();
        Ok(Emitted { ops, results: values, callees })
    }
}

impl<'c: 'a, 'a> State<'c, 'a, '_> {
    fn scope(&mut self) -> &mut Scope<'c> {
        self.scopes.last_mut().expect("the outermost block stays open")
    }

    fn fail(&mut self, op: &'static str, detail: String) {
        self.error.get_or_insert(Error::IllTyped { op, detail });
    }

    fn visible(&mut self, ids: &[ValueId], op: &'static str) -> Option<Vec<Value<'c, 'a>>> {
        let first = self.scope().first_visible;
        let lookup = |&id: &ValueId| self.values.get(id).copied().flatten().filter(|_| id >= first);
        let values: Option<_> = ids.iter().map(lookup).collect();
        if values.is_none() {
            self.fail(op, "an operand belongs to another region or function".into());
        }
        values
    }

    fn number(&mut self, values: impl Iterator<Item = Option<Value<'c, 'a>>>) -> Range<ValueId> {
        let first = self.values.len();
        self.values.extend(values);
        first..self.values.len()
    }

    fn mlir_types(&mut self, types: &[TensorType]) -> SmallVec<[Type<'c>; 2]> {
        types
            .iter()
            .map(|ty| *self.types.entry(ty.clone()).or_insert_with(|| ty.to_mlir(self.context)))
            .collect()
    }

    fn attribute(&mut self, text: &str) -> Option<Attribute<'c>> {
        if let Some(&attribute) = self.parsed.get(text) {
            return Some(attribute);
        }
        let attribute = Attribute::parse(self.context, text)?;
        self.parsed.insert(text.to_owned(), attribute);
        Some(attribute)
    }

    fn open(&mut self, arguments: &[TensorType], captures: Captures) -> Range<ValueId> {
        let first_own = self.values.len();
        let first_visible = match captures {
            Captures::Allowed => self.scope().first_visible,
            Captures::Forbidden => first_own,
        };
        let block = Block::new(&[]);
        let location = self.location;
        let types = self.mlir_types(arguments).into_iter();
        let ids = self.number(types.map(|ty| Some(block.add_argument(ty, location))));
        let history_start = self.history.len();
        self.history.push(Rc::new(Op { results: arguments.to_vec(), ..Op::new("block", &[]) }));
        self.scopes.push(Scope {
            block,
            first_own,
            first_visible,
            history_start,
            made: FxHashMap::default(),
        });
        ids
    }

    fn close(&mut self, terminator: &'static str, results: Vec<ValueId>) -> Scope<'c> {
        self.append(Op { operands: results, ..Op::new(terminator, &[]) });
        let scope = self.scopes.pop().expect("each block is closed once");
        self.values[scope.first_own..].fill(None);
        scope
    }

    fn append(&mut self, op: Op) -> Range<ValueId> {
        if let Some(ids) = self.scope().made.get(&op) {
            return ids.clone();
        }
        let regions = self.closed_regions.split_off(self.closed_regions.len() - op.regions);
        let Some(operation) = self.build(&op, regions) else {
            return self.number(op.results.iter().map(|_| None));
        };
        let operation = self.scope().block.append_operation(operation);
        let ids = self.number(
            (0..op.results.len()).map(|index| operation.result(index).ok().map(Into::into)),
        );
        let op = Rc::new(op);
        if self.scopes.len() > 1 {
            self.history.push(op.clone());
        }
        if op.regions == 0 {
            self.scope().made.insert(op, ids.clone());
        }
        ids
    }

    fn build(&mut self, op: &Op, regions: Vec<Region<'c>>) -> Option<Operation<'c>> {
        let operands = self.visible(&op.operands, op.name)?;
        if self.error.is_some() {
            return None;
        }
        let name = match op.name {
            "call" => "func.call",
            "func_return" => "func.return",
            name => &["stablehlo.", name].concat(),
        };
        let mut attributes = vec![];
        for (name, text) in &op.attributes {
            let Some(attribute) = self.attribute(text) else {
                self.fail(op.name, format!("MLIR cannot parse the attribute {name} = {text}"));
                return None;
            };
            attributes.push((Identifier::new(self.context, name), attribute));
        }
        let builder = OperationBuilder::new(name, self.location)
            .add_operands(&operands)
            .add_results(&self.mlir_types(&op.results))
            .add_attributes(&attributes)
            .add_regions_vec(regions);
        Some(builder.build().expect("building fails only when it infers types"))
    }
}

impl<'c: 'a, 'a> Emit for Emitter<'c, 'a, '_> {
    fn keep(&self, ty: TensorType) -> &TensorType {
        self.types.alloc(ty)
    }

    fn fail(&self, error: Error) {
        self.state.borrow_mut().error.get_or_insert(error);
    }

    fn failure(&self) -> Option<Error> {
        self.state.borrow().error.clone()
    }

    fn append(&self, op: Op) -> Range<ValueId> {
        self.state.borrow_mut().append(op)
    }

    fn open(&self, arguments: &[TensorType], captures: Captures) -> Range<ValueId> {
        self.state.borrow_mut().open(arguments, captures)
    }

    fn close_region(&self, results: Vec<ValueId>) {
        let mut state = self.state.borrow_mut();
        let scope = state.close("return", results);
        state.closed_regions.push(functions::region(scope.block));
    }

    fn close_function(&self, name: &str, results: Vec<ValueId>) -> String {
        let mut state = self.state.borrow_mut();
        let returned = state.visible(&results, "return").unwrap_or_default();
        let result_types: Vec<_> = returned.iter().map(ValueLike::r#type).collect();
        let Scope { block, first_own, history_start, .. } = state.close("func_return", results);
        let mut ops: Vec<_> =
            state.history.drain(history_start..).map(Rc::unwrap_or_clone).collect();
        if state.error.is_some() {
            return name.to_owned();
        }
        ops.iter_mut().flat_map(|op| &mut op.operands).for_each(|id| *id -= first_own);
        let argument_types = state.mlir_types(&ops[0].results);
        let (context, location) = (state.context, state.location);
        state.functions.share((name.to_owned(), ops), |symbol| {
            let mut callees = vec![];
            edit::remove_dead_ops(&block, &mut callees);
            let signature = (&argument_types[..], &result_types[..]);
            (functions::function(context, symbol, "private", block, signature, location), callees)
        })
    }
}

impl Drop for State<'_, '_, '_> {
    /// Users go before the values that they use, also when a rule stops halfway.
    fn drop(&mut self) {
        self.closed_regions.clear();
        while self.scopes.pop().is_some() {}
    }
}
