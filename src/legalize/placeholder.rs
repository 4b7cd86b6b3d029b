//! The ops that stand for a rule, and what each asks for.

use super::{
    LegalizeOptions, attributes,
    ir::{self, Attributes, Heads, Node, Val},
    native, source, symbols, threefry,
};
use crate::{Error, Op, Registry, Result, Value, function::Apply, hlo::quoted};
use melior::ir::{Attribute, operation::OperationLike};
use std::borrow::Cow;
use std::collections::HashSet;

/// Where the forms keep a rule's attributes.
const DICTIONARIES: [&str; 3] = ["mhlo.backend_config", "backend_config", "composite_attributes"];

/// Lists the operands of a custom call that hold its results' shapes.
const SHAPE_OPERANDS: &str = "indices_of_shape_operands";
/// Says, on a placeholder of any form, that its exporter has not copied it.
const SIDE_EFFECT: &str = "has_side_effect";
/// How JAX writes `stablehlo.rng_bit_generator` for a dynamic shape.
const DYNAMIC_GENERATOR: &str = "stablehlo.dynamic_rng_bit_generator";

/// How JAX writes its ThreeFry for a GPU.
const THREEFRY_KERNELS: [&str; 2] = ["cu_threefry2x32_ffi", "hip_threefry2x32_ffi"];

/// The dialects of a module's own ops, which no prefix makes a placeholder of.
const DIALECTS: [&str; 6] = ["builtin.", "func.", "stablehlo.", "chlo.", "mhlo.", "sdy."];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    CustomCall,
    Composite,
    /// The op `"randhlo.Dropout"`.
    Named,
    /// The stateful `stablehlo.rng`.
    Rng,
    /// `stablehlo.rng_bit_generator`, where that is to be expanded.
    BitGenerator,
    /// A call of a function that computes ThreeFry.
    ThreeFryCall,
}

impl Form {
    pub fn apply(self) -> Apply {
        match self {
            Self::Rng => native::sample,
            Self::BitGenerator => native::generate,
            _ => Registry::apply,
        }
    }

    /// The attributes that hold the rule's attributes.
    fn dictionaries(self) -> &'static [&'static str] {
        match self {
            Self::CustomCall => &DICTIONARIES[..2],
            Self::Composite => &DICTIONARIES[2..],
            _ => &[],
        }
    }

    /// The attributes that mean something only on this form.
    fn own_attributes(self) -> &'static [&'static str] {
        match self {
            Self::CustomCall => &[
                "api_version",
                "call_target_name",
                "called_computations",
                "custom_call_schedule",
                SHAPE_OPERANDS,
                "operand_layouts",
                "output_operand_aliases",
                "result_layouts",
                "result_tilings",
                "sdy.sharding_rule",
            ],
            Self::Composite => &["decomposition", "name", "version"],
            Self::Named | Self::ThreeFryCall => &[],
            Self::Rng => &["rng_distribution"],
            Self::BitGenerator => &[
                "api_version",
                "backend_config",
                "call_target_name",
                "called_computations",
                "rng_algorithm",
            ],
        }
    }
}

pub struct Placeholder<'c> {
    pub node: Node<'c>,
    pub form: Form,
    /// Without the prefix.
    name: String,
}

/// What a placeholder asks for.
pub struct Request<'c> {
    pub op: Op,
    pub operands: Vec<Val<'c>>,
    /// A vector of sizes for each result, or none.
    pub shapes: Vec<Val<'c>>,
    /// What other tools have attached, such as a sharding.
    pub foreign: Attributes<'c>,
}

/// The placeholders in `module`, and the ops by which stock exporters draw. Those include the calls of
/// the functions named in `ciphers`.
pub fn find<'c>(
    module: Node<'c>,
    ciphers: &HashSet<String>,
    registry: &Registry,
    options: &LegalizeOptions,
) -> Vec<Placeholder<'c>> {
    let cipher = |node: Node<'c>| {
        let form = match ir::hlo_name(node) {
            Some("custom_call")
                if THREEFRY_KERNELS.contains(&&*target(node, "call_target_name")?) =>
            {
                Form::CustomCall
            }
            _ if ciphers.is_empty() => return None,
            _ => ciphers.contains(&symbols::callee(node)?).then_some(Form::ThreeFryCall)?,
        };
        threefry::has_its_types(&ir::operands(node), &ir::results(node), registry)
            .then(|| Placeholder { node, form, name: threefry::RULE.into() })
    };
    let ops = ir::descendants(module).into_iter();
    ops.filter_map(|op| recognize(op, registry, options).or_else(|| cipher(op))).collect()
}

fn recognize<'c>(
    node: Node<'c>,
    registry: &Registry,
    options: &LegalizeOptions,
) -> Option<Placeholder<'c>> {
    let prefix = &options.prefix;
    let native = |form| Some(Placeholder { node, form, name: ir::name(node).to_owned() });
    let (form, full_name) = match ir::hlo_name(node) {
        Some("custom_call") if target(node, "call_target_name")? == DYNAMIC_GENERATOR => {
            return native(Form::BitGenerator).filter(|_| options.expands_rng());
        }
        Some("custom_call") => (Form::CustomCall, target(node, "call_target_name")?),
        Some("composite") => (Form::Composite, target(node, "name")?),
        Some("rng") => return native(Form::Rng),
        Some("rng_bit_generator") if options.expands_rng() => return native(Form::BitGenerator),
        _ if DIALECTS.iter().any(|dialect| ir::name(node).starts_with(dialect)) => return None,
        _ => (Form::Named, ir::identifier(node.name())),
    };
    let name = full_name.strip_prefix(prefix)?;
    let is_ours = !prefix.is_empty() || registry.contains(name);
    is_ours.then(|| Placeholder { node, form, name: name.to_owned() })
}

/// StableHLO wants a string, but the pretty form's `@name` leads people to write a symbol.
fn target<'c>(op: Node<'c>, name: &str) -> Option<Cow<'c, str>> {
    ir::string_attribute(op, name).or_else(|| symbols::reference(op, name).map(Cow::from))
}

impl<'c> Placeholder<'c> {
    pub fn request(&self, registry: &Registry, heads: &Heads<'c>) -> Result<Request<'c>> {
        let known = match self.form {
            Form::Rng | Form::BitGenerator => &[],
            _ => registry.signature(&self.name)?.attributes(),
        };
        let read = || {
            if self.node.region_count() + self.node.successor_count() > 0 {
                return Err(Error::input("a placeholder cannot have a region or a successor"));
            }
            let (given, foreign) = self.attributes(heads)?;
            self.refuse_misplaced(&foreign, |name| known.iter().any(|it| it.name == name))?;
            let (operands, shapes) = self.operands()?;
            let op = match self.form {
                Form::Rng => native::sampler(self.node)?,
                Form::BitGenerator => native::generator(self.node)?,
                _ => with_attributes(Op::new(&self.name), given)?,
            };
            Ok(Request { op, operands, shapes, foreign })
        };
        read().map_err(|error| error.within(&self.name))
    }

    pub fn has_side_effect(&self) -> bool {
        self.node.attribute(SIDE_EFFECT).is_ok_and(|it| attributes::value(it) == Ok(true.into()))
    }

    /// The rule's operands, and those that only hold a result's shape.
    fn operands(&self) -> Result<(Vec<Val<'c>>, Vec<Val<'c>>)> {
        let all = ir::operands(self.node);
        let places = match (self.form, self.node.attribute(SHAPE_OPERANDS)) {
            (Form::Rng, _) => vec![2],
            (Form::BitGenerator, _) if all.len() == 2 => vec![1],
            (Form::CustomCall, Ok(places)) => {
                let places = attributes::value(places)?;
                let place = |it: &Value| {
                    usize::try_from(it.as_integer()?).ok().filter(|&it| it < all.len())
                };
                let listed = places.as_list().and_then(|places| places.iter().map(place).collect());
                let invalid = format!("must list places of operands, got {}", quoted(&places));
                listed.ok_or_else(|| Error::input(format!("`{SHAPE_OPERANDS}` {invalid}")))?
            }
            _ => vec![],
        };
        let own = (0..all.len()).filter(|place| !places.contains(place)).map(|place| all[place]);
        Ok((own.collect(), places.iter().filter_map(|&place| all.get(place).copied()).collect()))
    }

    /// An attribute of the rule in the wrong place would silently get its default.
    fn refuse_misplaced(
        &self,
        foreign: &Attributes,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let home = match self.form.dictionaries() {
            [] => "on the op itself".to_owned(),
            names => format!("inside `{}`", names.join("` or `")),
        };
        for (name, value) in foreign {
            let is_dictionary = DICTIONARIES.contains(&name.as_str());
            let inner = is_dictionary.then(|| dictionary(self.node, name, *value).ok()).flatten();
            let inner = inner.iter().flatten().map(|(name, _)| name.as_str());
            if let Some(misplaced) = inner.chain([name.as_str()]).find(|name| is_known(name)) {
                return Err(Error::input(format!("`{misplaced}` must be {home}")));
            }
        }
        Ok(())
    }

    /// The rule's attributes, and those of other tools.
    fn attributes(&self, heads: &Heads<'c>) -> Result<(Attributes<'c>, Attributes<'c>)> {
        if self.form == Form::Named {
            let all = attributes::with_properties(self.node, heads).into_iter();
            let all = all.filter(|(name, _)| name != SIDE_EFFECT);
            return Ok(all.partition(|(name, _)| !name.contains('.')));
        }
        let mut given = vec![];
        for name in self.form.dictionaries() {
            if let Ok(attribute) = self.node.attribute(name) {
                given.extend(dictionary(self.node, name, attribute)?);
            }
        }
        let taken = [self.form.dictionaries(), self.form.own_attributes(), &[SIDE_EFFECT]].concat();
        let mut foreign = ir::attributes(self.node);
        foreign.retain(|(name, _)| !taken.contains(&name.as_str()));
        Ok((given, foreign))
    }
}

/// A dictionary, or its text in a string: that is how one comes back from XLA's HLO.
fn dictionary<'c>(op: Node<'c>, name: &str, attribute: Attribute<'c>) -> Result<Attributes<'c>> {
    let dictionary = match ir::string(attribute) {
        Some(text) if text.trim().is_empty() => return Ok(vec![]),
        Some(text) => source::screen(&text).ok().and_then(|()| ir::parse_attribute(op, &text)),
        None => Some(attribute),
    };
    dictionary.and_then(attributes::entries).ok_or_else(|| {
        let example = "{drop_prob = 0.1}";
        let given = quoted(attribute);
        Error::input(format!("`{name}` must be a dictionary like {example}, got {given}"))
    })
}

fn with_attributes(mut op: Op, given: Attributes) -> Result<Op> {
    for (name, attribute) in given {
        let value = attributes::value(attribute).map_err(|error| error.within(quoted(&name)))?;
        if let Some(other) = op.get(&name).filter(|other| **other != value) {
            let (name, first, second) = (quoted(name), quoted(other), quoted(value));
            return Err(Error::input(format!("{name} is given twice, as {first} and {second}")));
        }
        op = op.attr(name, value);
    }
    Ok(op)
}
