use super::{emitter::Emitter, functions::Functions};
use crate::{Builder, Result, Tensor, TensorType, builder::Recorder};
use melior::{
    Context,
    ir::{Block, BlockLike, BlockRef, Location, Module, OperationRef, Value, ValueLike},
};

/// Whether a function can be called from outside its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// An entry point.
    Public,
    /// A helper.
    Private,
}

/// Builds StableHLO into an MLIR module.
///
/// Keep one for the whole module: it shares equal private functions among all that it builds. It
/// reads the module's symbols when it is made. A build that fails changes nothing.
pub struct ModuleBuilder<'c, 'm> {
    context: &'c Context,
    body: BlockRef<'c, 'm>,
    functions: Functions<'c>,
}

impl<'c, 'm> ModuleBuilder<'c, 'm> {
    /// Unless `context` has StableHLO and `func` loaded, this allows unregistered dialects in it.
    pub fn new(context: &'c Context, module: &'m Module<'c>) -> Self {
        if !["stablehlo.add", "func.call"].iter().all(|op| context.is_registered_operation(op)) {
            context.set_allow_unregistered_dialects(true);
        }
        let mut builder = Self { context, body: module.body(), functions: Functions::default() };
        builder.read_symbols();
        builder
    }

    /// Reads the module's symbols again. Call it if anything else has added one.
    pub fn read_symbols(&mut self) {
        self.functions.read_symbols(&self.body);
    }

    /// The module's context.
    pub fn context(&self) -> &'c Context {
        self.context
    }

    /// Adds the ops of `body` at the end of `block`, before its terminator if it has one, and
    /// returns the values that `body` returns. Each op gets `location`.
    pub fn append<'a>(
        &mut self,
        block: &'a Block<'c>,
        operands: &[Value<'c, 'a>],
        location: Location<'c>,
        body: impl for<'b> FnOnce(Builder<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Value<'c, 'a>>> {
        let types = operands.iter().map(|value| value.r#type().try_into());
        let recorder = Recorder::default();
        let source = Builder(&recorder).function(&types.collect::<Result<Vec<_>>>()?, body)?.body;
        let mut emitter = Emitter::new(self.context, location, &recorder, &mut self.functions);
        let results = emitter.fill(block, &source, operands);
        self.functions.commit(&self.body);
        Ok(results)
    }

    /// Adds a function to the module and returns it. Its symbol is `name`, with a number after it
    /// if the module already has that.
    pub fn function(
        &mut self,
        name: &str,
        visibility: Visibility,
        arguments: &[TensorType],
        location: Location<'c>,
        body: impl for<'b> FnOnce(Builder<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<OperationRef<'c, 'm>> {
        let (context, recorder) = (self.context, Recorder::default());
        let source = Builder(&recorder).function(arguments, body)?.body;
        let body =
            Emitter::new(context, location, &recorder, &mut self.functions).function(&source);
        let visibility = if visibility == Visibility::Public { "public" } else { "private" };
        let function = body.into_function(&self.functions.reserve(name), visibility);
        let function = self.body.append_operation(function);
        self.functions.commit(&self.body);
        Ok(function)
    }
}
