//! Writes a recorded block out as MLIR ops.

use super::{
    functions::{self, Functions},
    spelling,
};
use crate::{
    Op, TensorType,
    builder::Recorder,
    ir::{self, Node, ValueId},
};
use melior::{
    Context,
    ir::{
        Attribute, Block, BlockLike, Identifier, Location, Operation, Type, Value,
        operation::OperationBuilder,
    },
};
use rustc_hash::FxHashMap;

pub(super) struct Emitter<'c, 'a, 'f> {
    context: &'c Context,
    location: Location<'c>,
    recorder: &'f Recorder,
    functions: &'f mut Functions<'c>,
    values: FxHashMap<ValueId, Value<'c, 'a>>,
    /// Types, and attributes by their text. Most recur, and MLIR is slow to find them.
    types: FxHashMap<TensorType, Type<'c>>,
    parsed: FxHashMap<String, Attribute<'c>>,
}

impl<'c: 'a, 'a, 'f> Emitter<'c, 'a, 'f> {
    pub fn new(
        context: &'c Context,
        location: Location<'c>,
        recorder: &'f Recorder,
        functions: &'f mut Functions<'c>,
    ) -> Self {
        let (values, types, parsed) = Default::default();
        Self { context, location, recorder, functions, values, types, parsed }
    }

    /// Adds the ops of `source` to `block`, before its terminator if it has one, and returns the
    /// results.
    pub fn fill(
        &mut self,
        block: &Block<'c>,
        source: &ir::Block,
        arguments: &[Value<'c, 'a>],
    ) -> Vec<Value<'c, 'a>> {
        self.values.extend(source.arguments.clone().zip(arguments.iter().copied()));
        let terminator = block.terminator();
        for node in &source.nodes {
            let op = self.operation(node);
            let op = match terminator {
                Some(terminator) => block.insert_operation_before(terminator, op),
                None => block.append_operation(op),
            };
            let result = |index| op.result(index).expect("it has its node's results").into();
            self.values.extend(node.results.clone().zip((0..).map(result)));
        }
        source.results.iter().map(|id| self.values[id]).collect()
    }

    /// A function whose body is `source`.
    pub fn function(&mut self, source: &ir::Block) -> functions::Body<'c> {
        let arguments = self.mlir_types(&self.recorder.types(source.arguments.clone()));
        let results = self.mlir_types(&self.recorder.types(source.results.iter().copied()));
        let block = self.block(source, "func.return");
        functions::Body {
            context: self.context,
            block,
            arguments,
            results,
            location: self.location,
        }
    }

    fn block(&mut self, source: &ir::Block, terminator: &str) -> Block<'c> {
        let block = Block::new(&[]);
        let types = self.mlir_types(&self.recorder.types(source.arguments.clone()));
        let arguments: Vec<_> =
            types.into_iter().map(|ty| block.add_argument(ty, self.location)).collect();
        let results = self.fill(&block, source, &arguments);
        let end = OperationBuilder::new(terminator, self.location).add_operands(&results);
        block.append_operation(functions::built(end));
        block
    }

    fn operation(&mut self, node: &Node) -> Operation<'c> {
        let results = self.recorder.types(node.results.clone());
        let operands = self.recorder.types(node.operands.iter().copied());
        let mut attributes = spelling::attributes(&node.op, &operands, &results);
        let (name, regions) = match &node.op {
            Op::Call { name } => {
                let callee = self.callee(name, &node.regions[0]);
                attributes.push(("callee", format!("@{callee}")));
                ("func.call".to_owned(), vec![])
            }
            Op::Composite { name, .. } => {
                let decomposition = self.callee(&format!("randhlo_{name}"), &node.regions[0]);
                attributes.push(("decomposition", format!("@{decomposition}")));
                ("stablehlo.composite".to_owned(), vec![])
            }
            op => {
                let region = |source| functions::region(self.block(source, "stablehlo.return"));
                (["stablehlo.", op.name()].concat(), node.regions.iter().map(region).collect())
            }
        };
        let named = |(name, text)| (Identifier::new(self.context, name), self.attribute(text));
        let attributes: Vec<_> = attributes.into_iter().map(named).collect();
        let operands: Vec<_> = node.operands.iter().map(|id| self.values[id]).collect();
        let op = OperationBuilder::new(&name, self.location).add_operands(&operands);
        let op = op.add_results(&self.mlir_types(&results)).add_attributes(&attributes);
        functions::built(op.add_regions_vec(regions))
    }

    /// The symbol of a private function with this body, which is made if it is new.
    fn callee(&mut self, name: &str, source: &ir::Block) -> String {
        let structure = functions::Structure::of(name, source, self.recorder);
        // Refinement gives a function one set of sizes, so one with dynamic sizes serves one caller.
        let is_static =
            self.recorder.types(source.arguments.clone()).iter().all(TensorType::is_static);
        self.functions.find(&structure).filter(|_| is_static).unwrap_or_else(|| {
            let body = self.function(source);
            // MLIR's inliner runs before dynamic sizes are refined.
            self.functions.add_private(structure, body, !is_static)
        })
    }

    fn mlir_types(&mut self, types: &[TensorType]) -> Vec<Type<'c>> {
        let convert = |ty: &TensorType| ty.to_mlir(self.context);
        types.iter().map(|ty| *self.types.entry(ty.clone()).or_insert_with_key(convert)).collect()
    }

    fn attribute(&mut self, text: String) -> Attribute<'c> {
        *self.parsed.entry(text).or_insert_with_key(|text| {
            Attribute::parse(self.context, text).expect("the builder has checked the op")
        })
    }
}
