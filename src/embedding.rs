use crate::{Op, Registry, Result, hlo::ModuleBuilder};
use melior::{
    Context,
    ir::{Block, Location, Module, Value},
};

/// Lowers ops into a module of your own melior context. This is how a Rust backend uses randhlo.
///
/// Keep one for the whole module: equal ops then share the private functions that it adds.
///
/// ```
/// use randhlo::melior::{Context, ir::{Block, BlockLike, Location, Module}};
/// use randhlo::{Embedding, Op, Registry, TensorType};
///
/// let (context, registry) = (Context::new(), Registry::standard());
/// let location = Location::new(&context, "model.py", 12, 4);
/// let module = Module::new(location);
/// let block = Block::new(&[]);
/// let x = block.add_argument("4x8xf32".parse::<TensorType>()?.to_mlir(&context), location);
/// let key = block.add_argument("2x2xi32".parse::<TensorType>()?.to_mlir(&context), location);
///
/// let mut embedding = Embedding::new(&registry, &context, &module);
/// let op = Op::new("Dropout").attr("drop_prob", 0.1);
/// let results = embedding.lower(&op, &block, &[x, key], location)?;
/// assert_eq!(results.len(), 3); // y, mask, key
/// # Ok::<_, randhlo::Error>(())
/// ```
pub struct Embedding<'c, 'm> {
    registry: &'m Registry,
    builder: ModuleBuilder<'c, 'm>,
}

impl<'c, 'm> Embedding<'c, 'm> {
    /// Unless `context` has StableHLO and `func` loaded, this allows unregistered dialects in it.
    /// The symbols that it adds to `module` start with `randhlo_`.
    pub fn new(registry: &'m Registry, context: &'c Context, module: &'m Module<'c>) -> Self {
        Self { registry, builder: ModuleBuilder::new(context, module) }
    }

    /// Adds the IR of `op` at the end of `block`, before its terminator if it has one, and returns
    /// the results. `block` must be in the module, or end up there. Each new op gets `location`
    /// under the rule's name. On an error, the block and the module stay as they were.
    pub fn lower<'a>(
        &mut self,
        op: &Op,
        block: &'a Block<'c>,
        operands: &[Value<'c, 'a>],
        location: Location<'c>,
    ) -> Result<Vec<Value<'c, 'a>>> {
        let name = self.registry.signature(op.name())?.name();
        let location = Location::name(self.builder.context(), name, location);
        self.builder.read_symbols();
        self.builder.append(block, operands, location, |builder, operands| {
            let results = self.registry.apply(op, builder, operands)?;
            Ok(results.into_iter().map(|(_, tensor)| tensor).collect())
        })
    }
}
