//! A declared [`Derivative`], worked out for one call.

use super::{Derivative, Op, Port, Registry, Role, Rule, Step};
use randhlo_hlo::{Error, Result, TensorType};

/// Where an operand of a [`Plan`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The tangent or the gradient that is passed on.
    Vector,
    /// The forward call's operand at this place.
    Operand(usize),
    /// Zeros of the type of that operand.
    Zeros(usize),
    /// The forward call's result at this place.
    Result(usize),
}

/// The call that gives a tangent or a gradient. If none of its inputs is the [`Input::Vector`], it
/// gives a slope, to multiply the vector by.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The op to lower.
    pub op: Op,
    /// Its operands.
    pub inputs: Vec<Input>,
    /// The place of the result that is wanted.
    pub gives: usize,
}

impl Registry {
    /// How the op `name` varies with its operands.
    pub fn derivatives(&self, name: &str) -> Result<&[(&'static str, Derivative)]> {
        Ok(&self.rule(name)?.derivatives)
    }

    /// The share of the operand at `place` in the tangent of the first float result, or `None` if that is
    /// zero. For the gradient, [transpose](Self::transposed) that call, or multiply by its slope.
    pub fn tangent(&self, op: &Op, operands: &[TensorType], place: usize) -> Result<Option<Plan>> {
        let forward = Forward::new(self, op, operands, place)?;
        if forward.results.iter().all(|(_, ty)| ty.dtype().range().is_some()) {
            return Ok(None);
        }
        if self.is_slope(op.name()) {
            return Ok(Some(forward.next_slope()));
        }
        for derivative in forward.declared() {
            let plan = match derivative {
                Derivative::Zero => return Ok(None),
                Derivative::Linear(_) => Some(forward.itself()),
                Derivative::Through(step) => forward.step(step)?,
                Derivative::Slope(name) => Some(forward.slope(name)),
            };
            if plan.is_some() {
                return Ok(plan);
            }
        }
        Err(forward.lacks("has no derivative"))
    }

    /// The gradient of the operand at `place` from that of the first result, for an op that is
    /// linear in it.
    pub fn transposed(&self, op: &Op, operands: &[TensorType], place: usize) -> Result<Plan> {
        let forward = Forward::new(self, op, operands, place)?;
        let step = forward.declared().find_map(|derivative| match derivative {
            Derivative::Linear(step) => Some(step),
            _ => None,
        });
        let plan = step.map(|step| forward.step(step)).transpose()?.flatten();
        plan.ok_or_else(|| forward.lacks("is not linear"))
    }
}

struct Forward<'a> {
    registry: &'a Registry,
    rule: &'a Rule,
    op: &'a Op,
    types: &'a [TensorType],
    names: Vec<&'static str>,
    results: Vec<(&'static str, TensorType)>,
    place: usize,
}

impl<'a> Forward<'a> {
    fn new(
        registry: &'a Registry,
        op: &'a Op,
        types: &'a [TensorType],
        place: usize,
    ) -> Result<Self> {
        let (rule, results) = (registry.rule(op.name())?, registry.result_types(op, types)?);
        let names = Vec::from_iter(rule.signature().bind(op, types.len())?.iter().map(|it| it.0));
        if place >= names.len() {
            return Err(Error::input(format!("{} has no operand at place {place}", op.name())));
        }
        Ok(Self { registry, rule, op, types, names, results, place })
    }

    fn declared(&self) -> impl Iterator<Item = Derivative> {
        let own = self.rule.derivatives.iter().filter(|(name, _)| *name == self.names[self.place]);
        own.map(|&(_, derivative)| derivative)
    }

    fn operands(&self) -> impl Iterator<Item = Input> {
        (0..self.names.len()).map(Input::Operand)
    }

    fn itself(&self) -> Plan {
        let is_linear = |name| {
            let mut declared = self.rule.derivatives.iter();
            declared.any(|&(own, derivative)| {
                own == name && matches!(derivative, Derivative::Linear(_))
            })
        };
        let input = |(place, &name)| match place {
            _ if place == self.place => Input::Vector,
            _ if is_linear(name) => Input::Zeros(place),
            _ => Input::Operand(place),
        };
        let inputs = self.names.iter().enumerate().map(input).collect();
        Plan { op: self.op.clone(), inputs, gives: 0 }
    }

    /// `None` if the call lacks a result that the step takes.
    fn step(&self, step: Step) -> Result<Option<Plan>> {
        let signature = self.registry.signature(step.op)?;
        let mut op = self.op.renamed(step.op);
        op.attributes.retain(|name, _| signature.attribute_named(name).is_some());
        if let Some((name, compute)) = step.attribute {
            let value = self.rule.ask(&self.registry.generators, self.op, self.types, compute);
            op = op.attr(name, value.map_err(|error| super::in_rule(self.op.name(), error))?);
        }
        let parameters =
            signature.parameters().map(|it| it.name).filter(|it| self.names.contains(it));
        let names = signature.operands().iter().map(|port| port.name).chain(parameters);
        let input = |name| {
            let operand = self.names.iter().position(|&own| own == name).map(Input::Operand);
            let result = self.results.iter().position(|(own, _)| *own == name);
            let result = result.filter(|_| !self.is_mask_of_part(name)).map(Input::Result);
            if name == step.takes { Some(Input::Vector) } else { operand.or(result) }
        };
        let origin = signature.takes_origin(&op).then_some("origin");
        let inputs: Option<_> =
            names.chain(origin).chain(signature.has_key().then_some("key")).map(input).collect();
        Ok(inputs.map(|inputs| Plan { op, inputs, gives: step.gives }))
    }

    /// A part may be invalid, and a mask has no room to say so. A gradient from it would be 0, and not NaN.
    fn is_mask_of_part(&self, result: &str) -> bool {
        let signature = self.rule.signature();
        let is_mask = |port: &Port| port.name == result && port.role == Role::Mask;
        signature.takes_origin(self.op) && signature.results().iter().any(is_mask)
    }

    fn slope(&self, name: &str) -> Plan {
        let op = self.op.renamed(name).attr("of", self.names[self.place]);
        let inputs = [Input::Result(0)].into_iter().chain(self.operands()).collect();
        Plan { op, inputs, gives: 0 }
    }

    /// A slope's own derivative is the same op, with one more place in its attribute `then`.
    fn next_slope(&self) -> Plan {
        let earlier =
            self.op.get("then").map(|it| it.as_list().unwrap_or(std::slice::from_ref(it)));
        let op = self
            .op
            .clone()
            .attr("then", [earlier.unwrap_or_default(), &[self.place.into()]].concat());
        Plan { op, inputs: self.operands().collect(), gives: 0 }
    }

    fn lacks(&self, what: &str) -> Error {
        Error::unsupported(format!("{} {what} in `{}`", self.op.name(), self.names[self.place]))
    }
}
