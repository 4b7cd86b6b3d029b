//! A whole computation as a value, and the two ways in which a pass makes another from it: by
//! rewriting op by op, or by replaying it with something else standing for each value.

use super::{Builder, Recorder, Tensor, ids, sizes::Symbols, types};
use crate::{
    Block, Dim, Op, Result, TensorType,
    ir::{self, Captures, Node, ValueId},
};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, fmt, rc::Rc};

/// Runs `body` on arguments of these types, for what it finds out. No MLIR is made.
pub fn infer<T>(
    arguments: &[TensorType],
    body: impl for<'b> FnOnce(Builder<'b>, &[Tensor<'b>]) -> Result<T>,
) -> Result<T> {
    let (recorder, mut found) = (Recorder::default(), None);
    Builder(&recorder).function(arguments, |builder, arguments| {
        found = Some(body(builder, arguments)?);
        Ok(vec![])
    })?;
    Ok(found.expect("the body has succeeded"))
}

/// The IR that `body` builds on arguments of these types, as text.
pub fn listing(
    arguments: &[TensorType],
    body: impl for<'b> FnOnce(Builder<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
) -> Result<String> {
    Ok(Builder(&Recorder::default()).function(arguments, body)?.to_string())
}

/// A valid function with no dead op. A pass takes one and gives another.
pub struct Graph<'b> {
    pub(crate) builder: Builder<'b>,
    pub(crate) body: Block,
}

impl<'b> Graph<'b> {
    /// Whether the graph has an op that `matches`.
    pub fn contains(&self, matches: impl Fn(&Op) -> bool) -> bool {
        self.body.contains(&matches)
    }

    /// The same, by the op and the type of its first result.
    pub fn contains_typed(&self, matches: impl Fn(&Op, &TensorType) -> bool) -> bool {
        let find =
            |node: &Node| matches(&node.op, &self.builder.0.ty(node.results.start)).then_some(());
        self.body.find_map(&find).is_some()
    }

    /// Whether a loop of the graph has an op that `matches` in it.
    pub fn repeats(&self, matches: impl Fn(&Op) -> bool) -> bool {
        let is_inside = |node: &Node| node.regions.iter().any(|region| region.contains(&matches));
        self.body
            .find_map(&|node| (node.op == Op::While && is_inside(node)).then_some(()))
            .is_some()
    }

    /// The types of its arguments and its results.
    pub fn interface(&self) -> Vec<TensorType> {
        self.builder.0.types(self.body.arguments.clone().chain(self.body.results.iter().copied()))
    }

    /// Whether no size in it is a symbol.
    pub fn is_static(&self) -> bool {
        self.builder.0.symbols.borrow().as_ref().is_none_or(|symbols| symbols.formulas.is_empty())
    }

    /// The graph with what `rewrite` gives in place of each op that `matches`. Regions are rewritten
    /// before their op, and the ops that `rewrite` builds are rewritten in turn.
    pub fn rewrite(
        self,
        matches: impl Fn(&Op) -> bool + 'static,
        rewrite: impl for<'c> Fn(Operation<'_, 'c>) -> Vec<Tensor<'c>> + 'static,
    ) -> Result<Self> {
        if !self.contains(&matches) {
            return Ok(self);
        }
        let recorder = self.builder.0;
        recorder.rewrite.replace(Some((Box::new(matches), Rc::new(rewrite))));
        let graph = self.rebuilt(|arguments| self.builder.inline(&self.body, arguments));
        recorder.rewrite.replace(None);
        graph
    }

    /// Another graph on the same arguments.
    pub(crate) fn rebuilt(
        &self,
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Result<Self> {
        let arguments = self.builder.0.types(self.body.arguments.clone());
        self.builder.function(&arguments, |_, arguments| Ok(body(arguments)))
    }
}

impl fmt::Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&ir::print(&self.body, &|id| self.builder.0.ty(id)))
    }
}

pub(super) type Matches = Box<dyn Fn(&Op) -> bool>;
pub(super) type Rewrite = Rc<dyn for<'a, 'b> Fn(Operation<'a, 'b>) -> Vec<Tensor<'b>>>;

/// An op that is about to be added, as [`Graph::rewrite`] offers it.
#[expect(missing_docs, reason = "these are the parts of any op")]
pub struct Operation<'a, 'b> {
    pub builder: Builder<'b>,
    pub op: Op,
    pub operands: &'a [Tensor<'b>],
    pub regions: Vec<Block>,
    pub results: Vec<TensorType>,
}

impl<'b> Operation<'_, 'b> {
    /// Adds the op as it is.
    pub fn emit(self) -> Vec<Tensor<'b>> {
        let signature = (self.op, ids(self.operands), self.results.into());
        self.builder.0.append(signature, self.regions).map(|id| self.builder.tensor(id)).collect()
    }
}

impl<'b> Builder<'b> {
    /// Records `body` as a graph, runs `passes` on that, and adds the outcome here. `body` may use
    /// only its arguments, which stand for `operands` and have a symbol for each dynamic size.
    ///
    /// Inside another such call, `body` only joins the outer graph.
    pub fn compile(
        self,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
        passes: impl FnOnce(Graph<'b>) -> Result<Graph<'b>>,
    ) -> Result<Vec<Tensor<'b>>> {
        if self.0.symbols.borrow().is_some() {
            return body(operands);
        }
        self.0.symbols.replace(Some(Symbols::default()));
        let named = |(operand, tensor): (usize, &Tensor)| {
            let name = |(axis, &size): (usize, &Dim)| match size {
                Dim::Unknown => self.symbol(ir::Size::Axis { operand, axis }),
                size => size,
            };
            tensor.with_shape(&Vec::from_iter(tensor.shape().iter().enumerate().map(name)))
        };
        let types = Vec::from_iter(operands.iter().enumerate().map(named));
        let graph = self.function(&types, |_, arguments| {
            self.symbols(|symbols| symbols.arguments = ids(arguments).into_vec());
            body(arguments)
        });
        let graph = graph.and_then(passes);
        self.0.symbols.replace(None);
        let results = match self.0.adopt(graph?.body, &ids(operands)) {
            Ok(results) => results.into_iter().map(|id| self.tensor(id)).collect(),
            Err(body) => self.inline(&body, operands),
        };
        self.check().map(|()| results)
    }

    /// Records `body`, which may use only its arguments.
    pub(crate) fn function(
        self,
        arguments: &[TensorType],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Graph<'b>> {
        arguments.iter().try_for_each(TensorType::check_limits)?;
        let mut outcome = Ok(());
        let mut body = self.region(arguments, Captures::Forbidden, |arguments| {
            body(self, arguments).map_err(|error| outcome = Err(error)).unwrap_or_default()
        });
        outcome.and(self.check())?;
        body.prune(&mut Default::default());
        Ok(Graph { builder: self, body })
    }

    /// The arguments of the function that is being built.
    pub fn function_arguments(self) -> Vec<Tensor<'b>> {
        self.0.function_arguments().map(|id| self.tensor(id)).collect()
    }

    /// Adds the ops of `block` here, on `arguments`, and returns its results.
    pub fn inline(self, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.copy_block(&Replay::default(), block, arguments)
    }

    /// The same for a block on scalars, which is applied to each element of `arguments`.
    pub(crate) fn inline_elementwise(
        self,
        block: &Block,
        arguments: &[Tensor<'b>],
    ) -> Vec<Tensor<'b>> {
        let shape = arguments[0].shape();
        Replay::default().run(block, arguments, |node, operands| {
            let ty = self.0.ty(node.results.start);
            vec![match node.op {
                Op::Constant(_) => self.emit(node.op.clone(), &[], ty).broadcast_to(shape),
                _ => self.emit(node.op.clone(), operands, TensorType::of(shape, ty.dtype())),
            }]
        })
    }

    /// A region that may use only its arguments, which have the types of `operands`.
    pub fn isolated(
        self,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Block {
        self.region(&types(operands), Captures::Forbidden, body)
    }

    /// The same, but it may also use the values around it.
    pub fn nested(
        self,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Block {
        self.region(&types(operands), Captures::Allowed, body)
    }

    /// [`Self::inline`], with `copies` in place of the values that `block` captures.
    pub(crate) fn copy_block(
        self,
        copies: &Replay<Tensor<'b>>,
        block: &Block,
        arguments: &[Tensor<'b>],
    ) -> Vec<Tensor<'b>> {
        // A value that has no copy comes from around the block, and stands for itself.
        let read = |&id: &ValueId| copies.find(id).unwrap_or_else(|| self.tensor(id));
        copies.define(block.arguments.clone(), arguments.iter().copied());
        for node in &block.nodes {
            let operands = Vec::from_iter(node.operands.iter().map(read));
            copies.define(node.results.clone(), self.copy_node(copies, node, &operands));
        }
        block.results.iter().map(read).collect()
    }

    /// Adds `node` again, on other operands. `copies` has the values that its regions capture.
    pub(crate) fn copy_node(
        self,
        copies: &Replay<Tensor<'b>>,
        node: &Node,
        operands: &[Tensor<'b>],
    ) -> Vec<Tensor<'b>> {
        let regions = self.copy_regions(copies, node);
        self.emit_many(node.op.clone(), operands, regions, self.0.types(node.results.clone()))
    }

    pub(crate) fn copy_regions(self, copies: &Replay<Tensor<'b>>, node: &Node) -> Vec<Block> {
        let copy = |region: &Block| {
            let types = self.0.types(region.arguments.clone());
            self.region(&types, region.captures, |inner| self.copy_block(copies, region, inner))
        };
        node.regions.iter().map(copy).collect()
    }
}

impl Tensor<'_> {
    /// The first operand of the op that made this tensor, if that op is in the open block and has this `name`.
    pub fn operand_of(self, name: &str) -> Option<Self> {
        self.origin().filter(|(op, _)| op.name() == name)?.1.first().copied()
    }

    /// The op that made this tensor and its operands, if that op is in the open block.
    pub fn origin(self) -> Option<(Op, Vec<Self>)> {
        let (op, operands) = self.builder().0.origin(self.id)?;
        Some((op, operands.into_iter().map(|id| self.builder().tensor(id)).collect()))
    }
}

/// What stands for each value of the block that a pass is replaying.
pub(crate) struct Replay<V>(RefCell<FxHashMap<ValueId, V>>);

impl<V> Default for Replay<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Copy> Replay<V> {
    pub fn find(&self, id: ValueId) -> Option<V> {
        self.0.borrow().get(&id).copied()
    }

    pub fn define(&self, ids: std::ops::Range<ValueId>, values: impl IntoIterator<Item = V>) {
        self.0.borrow_mut().extend(ids.zip(values));
    }

    /// Gives each node to `step` with its operands, and returns the block's results.
    pub fn run(
        &self,
        block: &Block,
        arguments: &[V],
        step: impl Fn(&Node, &[V]) -> Vec<V>,
    ) -> Vec<V> {
        let read = |ids: &[ValueId]| Vec::from_iter(ids.iter().map(|id| self.0.borrow()[id]));
        self.define(block.arguments.clone(), arguments.iter().copied());
        for node in &block.nodes {
            self.define(node.results.clone(), step(node, &read(&node.operands)));
        }
        read(&block.results)
    }
}
