//! Value numbering, to find a draw that only an `optimization_barrier` tells from an earlier one.
//! That is how an exporter keeps a recomputation from being merged with its original.

use crate::legalize::{
    ir::{self, Body, Heads, Id, Node, Val},
    symbols,
};
use melior::ir::{AttributeLike, ValueLike, operation::OperationLike};
use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

/// The first of `draws` that is such a repeat.
pub fn repeated_behind_barrier<'c>(module: Node<'c>, draws: &HashSet<Id>) -> Option<Node<'c>> {
    if !ir::descendants(module).into_iter().any(is_barrier) {
        return None;
    }
    let mut numbering = Numbering {
        draws,
        heads: Heads::new(module),
        labels: HashMap::new(),
        expressions: HashMap::new(),
        values: HashMap::new(),
        earlier: HashMap::new(),
    };
    let mut functions = ir::children(module).into_iter().filter(|&op| ir::is_function(op));
    functions.find_map(|function| numbering.regions(function, 0).break_value())
}

fn is_barrier(op: Node) -> bool {
    ir::hlo_name(op) == Some("optimization_barrier")
}

/// Equal numbers stand for equal expressions.
#[derive(Clone, Copy)]
struct Number {
    as_written: usize,
    without_barriers: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Label {
    /// All of an op but its operands and regions, and the identity of its `value`.
    Op(String, Option<usize>),
    /// Equal to nothing but itself.
    Only(usize),
    Argument {
        depth: usize,
        index: usize,
    },
    Result(usize),
    Block,
}

struct Numbering<'a, 'c> {
    draws: &'a HashSet<Id>,
    heads: Heads<'c>,
    labels: HashMap<Label, usize>,
    expressions: HashMap<Vec<usize>, usize>,
    values: HashMap<usize, Number>,
    /// The draws that have run by now: each as written, by its number without barriers.
    earlier: HashMap<usize, usize>,
}

impl<'c> Numbering<'_, 'c> {
    /// A number for each block of `op`.
    fn regions(&mut self, op: Node<'c>, depth: usize) -> ControlFlow<Node<'c>, Vec<Number>> {
        let mut numbers = vec![];
        for block in op.regions().flat_map(ir::blocks) {
            numbers.push(self.block(block, depth)?);
        }
        ControlFlow::Continue(numbers)
    }

    fn block(&mut self, block: Body<'c>, depth: usize) -> ControlFlow<Node<'c>, Number> {
        for (index, argument) in ir::arguments(block).into_iter().enumerate() {
            let number = self.number(Label::Argument { depth, index }, &[]);
            self.values.insert(address(argument), number);
        }
        let (mut own_draws, mut terminator) = (vec![], None);
        for op in ir::ops(block) {
            let mut parts: Vec<_> = ir::operands(op).into_iter().map(|it| self.value(it)).collect();
            let is_draw = self.draws.contains(&ir::id(op));
            if is_draw {
                let callee = Label::Op(symbols::callee(op).unwrap_or_default(), None);
                let Number { as_written, without_barriers } = self.number(callee, &parts);
                match self.earlier.insert(without_barriers, as_written) {
                    Some(earlier) if earlier != as_written => return ControlFlow::Break(op),
                    Some(_) => {}
                    None => own_draws.push(without_barriers),
                }
            }
            parts.extend(self.regions(op, depth + 1)?);
            let label = if is_draw { only(op) } else { self.label(op) };
            let whole = self.number(label, &parts);
            for (index, result) in ir::results(op).into_iter().enumerate() {
                let number = match parts.get(index) {
                    Some(&operand) if is_barrier(op) => Number {
                        as_written: self.number(only(op), &[operand]).as_written,
                        ..operand
                    },
                    _ => self.number(Label::Result(index), &[whole]),
                };
                self.values.insert(address(result), number);
            }
            terminator = Some(whole);
        }
        // Another branch or function runs without them.
        for draw in own_draws {
            self.earlier.remove(&draw);
        }
        ControlFlow::Continue(self.number(Label::Block, terminator.as_slice()))
    }

    fn label(&self, op: Node<'c>) -> Label {
        let head = self.heads.of(op);
        // The head names the results and the operands before anything else.
        let rest = head.split_once(')').map_or("", |(_, rest)| rest);
        if rest.contains("has_side_effect = true") {
            return only(op);
        }
        // It also leaves out the elements of a large constant.
        let value = op.attribute("value").ok().map(|value| value.to_raw().ptr.addr());
        Label::Op(format!("{}{rest}", ir::name(op)), value)
    }

    /// Nothing has verified that a value is defined before it is used.
    fn value(&mut self, value: Val) -> Number {
        let known = self.values.get(&address(value)).copied();
        known.unwrap_or_else(|| self.number(Label::Only(address(value)), &[]))
    }

    fn number(&mut self, label: Label, parts: &[Number]) -> Number {
        let label = intern(&mut self.labels, label);
        let mut of = |side: fn(&Number) -> usize| {
            intern(&mut self.expressions, parts.iter().map(side).chain([label]).collect())
        };
        Number {
            as_written: of(|it| it.as_written),
            without_barriers: of(|it| it.without_barriers),
        }
    }
}

fn intern<T: Eq + std::hash::Hash>(table: &mut HashMap<T, usize>, item: T) -> usize {
    let next = table.len();
    *table.entry(item).or_insert(next)
}

fn only(op: Node) -> Label {
    Label::Only(op.to_raw().ptr.addr())
}

fn address(value: Val) -> usize {
    value.to_raw().ptr.addr()
}
