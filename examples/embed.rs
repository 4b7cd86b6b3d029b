//! What a Rust backend does: it builds a function in its own melior context, and has randhlo fill in
//! the random ops.

use randhlo::{
    Embedding, Op, Registry, TensorType,
    melior::{
        Context,
        dialect::{DialectHandle, func},
        ir::{
            Block, BlockLike, Location, Module, Region, RegionLike, ValueLike,
            attribute::{StringAttribute, TypeAttribute},
            r#type::FunctionType,
        },
    },
};

/// A module whose `@main(x, key)` applies dropout twice, and returns the result and the next key.
pub(crate) fn two_dropouts() -> randhlo::Result<String> {
    let (context, registry) = (Context::new(), Registry::standard());
    DialectHandle::func().load_dialect(&context);
    let location = Location::new(&context, "model.py", 12, 4);
    let module = Module::new(location);

    let block = Block::new(&[]);
    let mut x = block.add_argument("4x8xf32".parse::<TensorType>()?.to_mlir(&context), location);
    let mut key = block.add_argument("2x2xi32".parse::<TensorType>()?.to_mlir(&context), location);
    let types = [x.r#type(), key.r#type()];

    let mut embedding = Embedding::new(&registry, &context, &module);
    let dropout = Op::new("Dropout").attr("drop_prob", 0.25);
    for _ in 0..2 {
        let results = embedding.lower(&dropout, &block, &[x, key], location)?;
        (x, key) = (results[0], results[2]);
    }
    block.append_operation(func::r#return(&[x, key], location));

    let body = Region::new();
    body.append_block(block);
    let name = StringAttribute::new(&context, "main");
    let signature = TypeAttribute::new(FunctionType::new(&context, &types, &types).into());
    module.body().append_operation(func::func(&context, name, signature, body, &[], location));
    Ok(module.as_operation().to_string())
}

pub(crate) fn main() -> randhlo::Result<()> {
    print!("{}", two_dropouts()?);
    Ok(())
}
