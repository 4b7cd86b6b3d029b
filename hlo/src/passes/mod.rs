//! What every op can do, written once. A pass replays a recorded block through the builder, with
//! something else standing for each value.

mod batch;
mod flatten;
mod narrow;
mod slope;

use crate::{
    Builder, Error, Target, Tensor, TensorType,
    builder::types,
    trace::{Block, Captures, Node, Recorder, ValueId},
};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// Runs `body` on arguments of these types, for what it finds out. No MLIR is made.
pub fn infer<T, E: From<Error>>(
    arguments: &[TensorType],
    body: impl for<'b> FnOnce(Builder<'b>, &[Tensor<'b>]) -> Result<T, E>,
) -> Result<T, E> {
    let (recorder, mut found) = (Recorder::default(), None);
    recorder.record(arguments, |builder, arguments| {
        found = Some(body(builder, arguments)?);
        Ok::<_, E>(vec![])
    })?;
    Ok(found.expect("the body has succeeded"))
}

impl<'b> Builder<'b> {
    /// The backend that the ops are for.
    pub fn target(self) -> Target {
        self.0.target.get()
    }

    /// Builds `body` for `target`. It may use only its arguments, which stand for `operands`.
    pub fn for_target<E: From<Error>>(
        self,
        target: Target,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>, E>,
    ) -> Result<Vec<Tensor<'b>>, E> {
        let outer = self.0.target.replace(target);
        let results = match target.has_fast_64_bit_integers() {
            true => body(operands),
            false => self.record(operands, body).map(|block| narrow::run(self, &block, operands)),
        };
        self.0.target.set(outer);
        results.and_then(|results| Ok(self.check().map(|()| results)?))
    }

    /// What a loop of `body` over the leading axes `batch` of all `operands` would give, as vector code.
    /// `body` may use only its arguments, which lack those axes.
    pub fn batched<E: From<Error>>(
        self,
        batch: &[usize],
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>, E>,
    ) -> Result<Vec<Tensor<'b>>, E> {
        if batch.is_empty() {
            return body(operands);
        }
        let element = |x: &Tensor| {
            let shape = x.shape().strip_prefix(batch);
            self.require(shape.is_some(), "slice", || format!("{} lacks the batch's axes", x.ty()));
            x.with_shape(shape.unwrap_or_default())
        };
        let block = self.try_region(
            &Vec::from_iter(operands.iter().map(element)),
            Captures::Forbidden,
            body,
        )?;
        Ok(batch::run(self, batch, &block, operands))
    }

    /// The derivative of each element of `body` in its element of the float operand at the place `by`.
    /// Where that operand has an effect, `body` must work element by element. It may use only its
    /// arguments, which stand for `operands`.
    pub fn slope<E: From<Error>>(
        self,
        operands: &[Tensor<'b>],
        by: usize,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Tensor<'b>, E>,
    ) -> Result<Tensor<'b>, E> {
        let block =
            self.record(operands, |arguments| body(arguments).map(|result| vec![result]))?;
        Ok(slope::run(self, &block, operands, by)?)
    }

    /// A valid block, whose arguments have the types of `operands`.
    fn record<E: From<Error>>(
        self,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>, E>,
    ) -> Result<Block, E> {
        self.try_region(&types(operands), Captures::Forbidden, body)
    }
}

/// What stands for each value of the block that is being replayed.
pub(crate) struct Replay<V>(RefCell<FxHashMap<ValueId, V>>);

impl<V: Copy> Replay<V> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    fn find(&self, id: ValueId) -> Option<V> {
        self.0.borrow().get(&id).copied()
    }

    /// Gives each node to `step` with its operands, and returns the block's results.
    pub fn run(
        &self,
        block: &Block,
        arguments: &[V],
        step: impl Fn(&Node, &[V]) -> Vec<V>,
    ) -> Vec<V> {
        let read =
            |ids: &[ValueId]| -> Vec<V> { ids.iter().map(|id| self.0.borrow()[id]).collect() };
        self.0.borrow_mut().extend(block.arguments.clone().zip(arguments.iter().copied()));
        for node in &block.nodes {
            let results = step(node, &read(&node.operands));
            self.0.borrow_mut().extend(node.results.clone().zip(results));
        }
        read(&block.results)
    }
}

/// Replays `block` as it is.
fn copy<'b>(builder: Builder<'b>, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
    let replay = Replay::new();
    replay.run(block, arguments, |node, operands| copy_node(builder, &replay, node, operands))
}

fn copy_node<'b>(
    builder: Builder<'b>,
    replay: &Replay<Tensor<'b>>,
    node: &Node,
    operands: &[Tensor<'b>],
) -> Vec<Tensor<'b>> {
    let region = |region: &Block| {
        builder.region(&builder.0.types(region.arguments.clone()), region.captures, |inner| {
            replay.run(region, inner, |node, operands| copy_node(builder, replay, node, operands))
        })
    };
    let regions = node.regions.iter().map(region).collect();
    builder.emit_many(node.op.clone(), operands, regions, builder.0.types(node.results.clone()))
}
