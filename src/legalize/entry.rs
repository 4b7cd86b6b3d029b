//! What a module's `@main` takes and gives.

use super::{
    attributes,
    ir::{self, Node},
    symbols,
};
use crate::{Error, Result, TensorType};
use melior::ir::{Attribute, Type, operation::OperationLike};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub operands: Vec<TensorType>,
    pub results: Vec<(Option<String>, TensorType)>,
}

fn main<'c>(module: Node<'c>) -> Option<Node<'c>> {
    let mut functions = ir::children(module).into_iter().filter(|&op| ir::is_function(op));
    functions.find(|&function| symbols::name(function).as_deref() == Some("main"))
}

pub fn argument_count(module: Node) -> Option<usize> {
    Some(ir::signature(main(module)?)?.0.len())
}

impl Entry {
    pub fn of(module: Node) -> Result<Self> {
        let found = main(module).and_then(|main| Some((main, ir::signature(main)?)));
        let (main, (operands, results)) =
            found.ok_or_else(|| Error::input("the module has no function @main"))?;
        let described = main.attribute("res_attrs").ok().and_then(attributes::items);
        let names = described.into_iter().flatten().map(result_name).chain(std::iter::repeat(None));
        Ok(Self {
            operands: tensor_types(operands, "argument")?,
            results: names.zip(tensor_types(results, "result")?).collect(),
        })
    }
}

fn result_name(dictionary: Attribute) -> Option<String> {
    let mut entries = attributes::entries(dictionary)?.into_iter();
    let (_, name) = entries.find(|(name, _)| name == "jax.result_info")?;
    Some(ir::string(name)?.into_owned()).filter(|name| !name.is_empty())
}

fn tensor_types(types: Vec<Type>, role: &str) -> Result<Vec<TensorType>> {
    let convert = |(index, ty): (_, Type)| {
        TensorType::try_from(ty).map_err(|it: Error| it.within(format!("{role} {index} of @main")))
    };
    types.into_iter().enumerate().map(convert).collect()
}
