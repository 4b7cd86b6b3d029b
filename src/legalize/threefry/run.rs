//! Runs StableHLO on symbols, loops and calls included. It knows only the ops that ThreeFry needs.

use super::{entry, is_word, tensor_type};
use crate::legalize::{
    attributes,
    ir::{self, Body, Node, Val},
    symbols,
};
use crate::{Value, host::threefry};
use melior::ir::operation::OperationLike;
use std::collections::{BTreeMap, HashMap};

/// JAX's function takes about 400 steps. This limit ends a loop or a recursion that would not.
const MOST_STEPS: usize = 2000;
/// Integers of other types than `ui32` count a loop. Below this bound none of them can wrap.
const MOST_COUNTED: u32 = 127;

/// A term's place among those of a [`Run`]. Equal terms have one place.
pub type Id = usize;

/// What each element of a tensor is, in terms of the elements that the arguments broadcast to it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Argument(usize),
    /// One number for every element, or the elements of a vector.
    Constant(Vec<u32>),
    /// How often each term is added, and a constant. The order of the additions does not show.
    Sum(BTreeMap<Id, u32>, u32),
    Binary(&'static str, [Id; 2]),
}

pub struct Run<'f, 'c> {
    functions: &'f HashMap<String, Node<'c>>,
    terms: Vec<Term>,
    places: HashMap<Term, Id>,
    steps: usize,
}

/// Each value in scope, with its term.
type Scope<'c> = [(Val<'c>, Id)];

impl<'f, 'c> Run<'f, 'c> {
    pub fn new(functions: &'f HashMap<String, Node<'c>>) -> Self {
        Self { functions, terms: vec![], places: HashMap::new(), steps: 0 }
    }

    /// Four terms of which nothing is known.
    pub fn inputs(&mut self) -> [Id; 4] {
        [0, 1, 2, 3].map(|place| self.term(Term::Argument(place)))
    }

    fn term(&mut self, term: Term) -> Id {
        *self.places.entry(term).or_insert_with_key(|term| {
            self.terms.push(term.clone());
            self.terms.len() - 1
        })
    }

    fn constant(&mut self, number: u32) -> Id {
        self.term(Term::Constant(vec![number]))
    }

    fn number(&self, id: Id) -> Option<u32> {
        if let Term::Constant(numbers) = &self.terms[id] {
            (numbers.len() == 1).then(|| numbers[0])
        } else {
            None
        }
    }

    fn sum(&mut self, parts: &[Id]) -> Id {
        let (mut counts, mut constant) = (BTreeMap::<Id, u32>::new(), 0u32);
        for &part in parts {
            let (own, number) = match (&self.terms[part], self.number(part)) {
                (Term::Sum(own, number), _) => (own.clone(), *number),
                (_, Some(number)) => (BTreeMap::new(), number),
                _ => ([(part, 1)].into(), 0),
            };
            for (id, count) in own {
                counts.entry(id).and_modify(|it| *it = it.wrapping_add(count)).or_insert(count);
            }
            constant = constant.wrapping_add(number);
        }
        if counts.is_empty() {
            self.constant(constant)
        } else {
            self.term(Term::Sum(counts, constant))
        }
    }

    fn binary(&mut self, name: &'static str, mut pair: [Id; 2]) -> Id {
        if matches!(name, "xor" | "or") {
            pair.sort_unstable();
        }
        self.term(Term::Binary(name, pair))
    }

    /// What a function must return for the arguments k0, k1, c0 and c1.
    pub fn cipher(&mut self, [k0, k1, c0, c1]: [Id; 4]) -> [Id; 2] {
        let (both, parity) = (self.binary("xor", [k0, k1]), self.constant(threefry::KEY_PARITY));
        let keys = [k0, k1, self.binary("xor", [both, parity])];
        let (mut a, mut b) = (self.sum(&[c0, k0]), self.sum(&[c1, k1]));
        for round in 0..20 {
            let distance = threefry::ROTATIONS[round % 8];
            let (left, right) = (self.constant(distance), self.constant(32 - distance));
            let halves = [
                self.binary("shift_left", [b, left]),
                self.binary("shift_right_logical", [b, right]),
            ];
            let rotated = self.binary("or", halves);
            a = self.sum(&[a, b]);
            b = self.binary("xor", [a, rotated]);
            if round % 4 == 3 {
                let (group, number) = (round / 4 + 1, self.constant(round as u32 / 4 + 1));
                (a, b) = (
                    self.sum(&[a, keys[group % 3]]),
                    self.sum(&[b, keys[(group + 1) % 3], number]),
                );
            }
        }
        [a, b]
    }

    /// The terms that `block` returns, or `None` if it does anything that the cipher has no use for.
    pub fn block(
        &mut self,
        block: Body<'c>,
        arguments: &[Id],
        outer: &Scope<'c>,
    ) -> Option<Vec<Id>> {
        let mut scope = outer.to_vec();
        scope.extend(ir::arguments(block).into_iter().zip(arguments.iter().copied()));
        for op in ir::ops(block) {
            let operands = self.operands_of(op, &scope)?;
            let results = match ir::name(op) {
                "func.return" | "stablehlo.return" => return Some(operands),
                "func.call" => {
                    let callee = *self.functions.get(&symbols::callee(op)?)?;
                    self.block(entry(callee, 0)?, &operands, &[])?
                }
                "stablehlo.while" => self.repeat(op, operands, &scope)?,
                _ => vec![self.plain(op, &operands)?],
            };
            scope.extend(ir::results(op).into_iter().zip(results));
        }
        None
    }

    /// The state in which the loop `op` ends.
    pub fn repeat(
        &mut self,
        op: Node<'c>,
        mut state: Vec<Id>,
        scope: &Scope<'c>,
    ) -> Option<Vec<Id>> {
        loop {
            let goes_on = *self.block(entry(op, 0)?, &state, scope)?.first()?;
            if self.number(goes_on)? == 0 {
                return Some(state);
            }
            state = self.block(entry(op, 1)?, &state, scope)?;
        }
    }

    /// The term of each of `values`. One that is not in scope is traced back to those that are.
    pub fn terms_of(&mut self, values: &[Val<'c>], scope: &Scope<'c>) -> Option<Vec<Id>> {
        let term = |&value: &Val<'c>| match scope.iter().rev().find(|(own, _)| *own == value) {
            Some(&(_, id)) => Some(id),
            None => {
                let op = ir::definer(value)?;
                let operands = self.operands_of(op, scope)?;
                self.plain(op, &operands)
            }
        };
        values.iter().map(term).collect()
    }

    /// The terms that `op` takes. This counts as a step.
    fn operands_of(&mut self, op: Node<'c>, scope: &Scope<'c>) -> Option<Vec<Id>> {
        self.steps = Some(self.steps + 1).filter(|&steps| steps < MOST_STEPS)?;
        self.terms_of(&ir::operands(op), scope)
    }

    /// An op with one result and no region.
    fn plain(&mut self, op: Node<'c>, operands: &[Id]) -> Option<Id> {
        let (name, [result]) =
            (ir::name(op).strip_prefix("stablehlo.")?, ir::results(op).try_into().ok()?);
        let numbers = |name| integers(&attributes::value(op.attribute(name).ok()?).ok()?);
        let is_vector = |&id: &Id| matches!(&self.terms[id], Term::Constant(it) if it.len() != 1);
        let id = match (name, operands) {
            ("constant", []) => {
                let mut numbers = numbers("value")?;
                let is_splat = numbers.windows(2).all(|pair| pair[0] == pair[1]);
                numbers.truncate(if is_splat { 1 } else { numbers.len() });
                (is_splat || tensor_type(result)?.rank() == 1)
                    .then(|| self.term(Term::Constant(numbers)))?
            }
            ("slice" | "reshape" | "convert" | "broadcast_in_dim", &[x])
                if self.number(x).is_some() =>
            {
                x
            }
            ("slice", &[x]) if tensor_type(result)?.shape() == [1] => {
                let Term::Constant(vector) = &self.terms[x] else { return None };
                self.constant(*vector.get(*numbers("start_indices")?.first()? as usize)?)
            }
            _ if operands.iter().any(is_vector) => return None,
            // The rule aligns the last axes, so a function that aligns others is another function.
            ("broadcast_in_dim", &[x]) => {
                let (axes, rank) = (numbers("broadcast_dimensions")?, tensor_type(result)?.rank());
                (rank.checked_sub(axes.len())? as u32..rank as u32).eq(axes).then_some(x)?
            }
            ("add", [_, _]) => self.sum(operands),
            ("subtract", &[a, b]) => self.constant(self.number(a)?.checked_sub(self.number(b)?)?),
            ("compare", &[a, b])
                if op.attribute("comparison_direction").ok()?.to_string().contains("LT") =>
            {
                self.constant((self.number(a)? < self.number(b)?).into())
            }
            (_, &[a, b]) => {
                let bitwise = ["xor", "or", "shift_left", "shift_right_logical"];
                self.binary(bitwise.into_iter().find(|&it| it == name)?, [a, b])
            }
            _ => return None,
        };
        let is_integer = tensor_type(result)?.dtype().range().is_some();
        (is_word(result) || is_integer && self.number(id)? <= MOST_COUNTED).then_some(id)
    }
}

/// The numbers in `value`, in row-major order.
fn integers(value: &Value) -> Option<Vec<u32>> {
    match value {
        Value::List(items) => {
            Some(items.iter().map(integers).collect::<Option<Vec<_>>>()?.concat())
        }
        &Value::Int(number) => Some(vec![number.try_into().ok()?]),
        _ => None,
    }
}
