//! The IR as text, for tests and for debugging. Values are numbered from 0 as they appear.

use super::{Block, Function, Op, ValueId};
use crate::{TensorType, types::comma_separated};
use rustc_hash::FxHashMap;

pub(crate) fn print(block: &Block, type_of: &dyn Fn(ValueId) -> TensorType) -> String {
    let mut printer = Printer { type_of, numbers: FxHashMap::default(), text: String::new() };
    printer.block(block, "");
    printer.text
}

struct Printer<'a> {
    type_of: &'a dyn Fn(ValueId) -> TensorType,
    numbers: FxHashMap<ValueId, usize>,
    text: String,
}

impl Printer<'_> {
    fn block(&mut self, block: &Block, indent: &str) {
        let typed = |id| format!("{}: {}", self.names([id]), (self.type_of)(id));
        let arguments = comma_separated(&Vec::from_iter(block.arguments.clone().map(typed)));
        self.text += &format!("{indent}block({arguments})\n");
        for node in &block.nodes {
            let types = comma_separated(&Vec::from_iter(node.results.clone().map(self.type_of)));
            let (results, op) = (self.names(node.results.clone()), label(&node.op));
            let call = format!("{op} {}", self.names(node.operands.iter().copied()));
            self.text += &format!("{indent}  {results} = {} : {types}\n", call.trim_end());
            node.regions.iter().for_each(|region| self.block(region, &format!("{indent}    ")));
        }
        let results = self.names(block.results.iter().copied());
        self.text += &format!("{indent}  return {results}\n");
    }

    fn names(&mut self, ids: impl IntoIterator<Item = ValueId>) -> String {
        let name = |id| {
            let next = self.numbers.len();
            format!("%{}", self.numbers.entry(id).or_insert(next))
        };
        comma_separated(&Vec::from_iter(ids.into_iter().map(name)))
    }
}

/// The op's name, and its attributes if it has any.
fn label(op: &Op) -> String {
    let fields = |debug: String| debug.trim_start_matches(char::is_alphabetic).trim().to_owned();
    let attributes = match op {
        Op::Constant(numbers) => comma_separated(numbers),
        Op::Map(Function::Compare(direction)) => format!("{direction:?}"),
        Op::Map(_) | Op::Abstract(_) => String::new(),
        Op::Sized(sized) => fields(format!("{sized:?}")),
        _ => fields(format!("{op:?}")),
    };
    format!("{} {attributes}", op.name()).trim_end().to_owned()
}
