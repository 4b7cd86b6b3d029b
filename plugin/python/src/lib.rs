//! The extension module `randhlo._native`. Only text crosses, so its MLIR never meets jaxlib's.
//! Types and values are written as on the command line.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;

use pyo3::{
    create_exception,
    exceptions::{PyUserWarning, PyValueError},
    prelude::*,
};
use randhlo::{
    ErrorKind, LegalizeOptions, Op, Registry, Target, TensorType, hlo::Size, rules::Input,
};
use std::{ffi::OsString, path::PathBuf, sync::LazyLock};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::standard);

create_exception!(
    randhlo,
    Error,
    PyValueError,
    "An op or a module cannot be lowered. `kind` says whose fault that is: \"input\", \
     \"unsupported\", \"limit\" or \"bug\"."
);

/// A size: a number, or a function's name and its arguments.
#[derive(IntoPyObject)]
enum Formula {
    Fixed(usize),
    Of(&'static str, Vec<Formula>),
}

impl From<Size> for Formula {
    fn from(size: Size) -> Self {
        let of =
            |name, sizes: Vec<Size>| Self::Of(name, sizes.into_iter().map(Self::from).collect());
        match size {
            Size::Fixed(size) => Self::Fixed(size),
            Size::Axis { operand, axis } => of("axis", [operand, axis].map(Size::Fixed).into()),
            Size::Element { index, .. } => of("shape", vec![Size::Fixed(index)]),
            Size::Product(factors) => of("product", factors),
            Size::DivCeil(size, divisor) => of("div_ceil", vec![*size, Size::Fixed(divisor)]),
            Size::Min(both) => of("min", both.to_vec()),
            Size::Broadcast(both) => of("broadcast", both.to_vec()),
            Size::AtLeastOne(size) => of("max", vec![*size, Size::Fixed(1)]),
            _ => of("unknown", vec![]),
        }
    }
}

type Attributes = Vec<(String, String)>;
/// The name, shape and element type of each result.
type Ports = Vec<(&'static str, Vec<Formula>, &'static str)>;
/// An op, where each of its operands comes from, and the place of the result that is wanted.
type Plan = (String, Attributes, Vec<(&'static str, usize)>, usize);

/// Runs `work` while other Python threads go on.
fn detached<T: Send>(py: Python, work: impl Send + FnOnce() -> randhlo::Result<T>) -> PyResult<T> {
    py.detach(work).or_else(|error| {
        let kind = match error.kind() {
            ErrorKind::Input => "input",
            ErrorKind::Unsupported => "unsupported",
            ErrorKind::Limit => "limit",
            _ => "bug",
        };
        let raised = Error::new_err(error.to_string());
        raised.value(py).setattr("kind", kind)?;
        Err(raised)
    })
}

fn parse(
    name: &str,
    types: &[String],
    attributes: Attributes,
) -> randhlo::Result<(Op, Vec<TensorType>)> {
    let mut op = Op::new(name);
    for (name, value) in attributes {
        let value = value.parse::<randhlo::Value>().map_err(|error| error.within(&name))?;
        op = op.attr(name, value);
    }
    Ok((op, types.iter().map(|ty| ty.parse()).collect::<Result<_, _>>()?))
}

/// The emit mode, the target, what the backend lacks, and the ops that it keeps.
type Mode = (String, String, Vec<String>, Vec<String>);

fn warn_of_emit(py: Python) -> PyResult<()> {
    let message = c"emit=\"native\" has no effect, since rng_bit_generator is being removed; \
        if your backend has that op, add keep=[\"rng_bit_generator\"]";
    PyErr::warn(py, &py.get_type::<PyUserWarning>(), message, 2)
}

/// One op's module.
#[pyfunction]
fn lower(
    py: Python,
    name: &str,
    types: Vec<String>,
    attributes: Attributes,
    mode: Mode,
) -> PyResult<String> {
    let (emit, target, without, keep) = mode;
    let (text, ignores_emit) = detached(py, || {
        let (op, types) = parse(name, &types, attributes)?;
        let op = op.emit(emit.parse()?).target(target.parse()?).without(without).keep(keep);
        Ok((randhlo::lower(&REGISTRY, &op, &types)?.text().to_owned(), op.ignores_emit()))
    })?;
    if ignores_emit { warn_of_emit(py).map(|()| text) } else { Ok(text) }
}

/// The names of a call's operands, with a key that is left out, and its results.
#[pyfunction]
fn ports(
    py: Python,
    name: &str,
    types: Vec<String>,
    attributes: Attributes,
) -> PyResult<(Vec<&'static str>, Ports)> {
    detached(py, || {
        let (op, types) = parse(name, &types, attributes)?;
        let (names, types): (_, Vec<_>) =
            randhlo::operands(&REGISTRY, &op, &types)?.into_iter().unzip();
        let results = REGISTRY.result_types(&op, &types)?;
        let sizes = match results.iter().all(|(_, ty)| ty.is_static()) {
            true => results
                .iter()
                .map(|(_, ty)| Ok(ty.static_shape()?.into_iter().map(Size::Fixed).collect()))
                .collect::<randhlo::Result<_>>()?,
            false => REGISTRY.result_sizes(&op, &types)?,
        };
        let port = |((name, ty), sizes): ((_, TensorType), Vec<Size>)| {
            (name, sizes.into_iter().map(Formula::from).collect(), ty.dtype().name())
        };
        Ok((names, results.into_iter().zip(sizes).map(port).collect()))
    })
}

/// The call that gives the tangent for the operand at `place`, or its gradient.
#[pyfunction]
fn plan(
    py: Python,
    name: &str,
    types: Vec<String>,
    attributes: Attributes,
    place: usize,
    transposed: bool,
) -> PyResult<Option<Plan>> {
    detached(py, || {
        let (op, types) = parse(name, &types, attributes)?;
        let plan = match transposed {
            true => Some(REGISTRY.transposed(&op, &types, place)?),
            false => REGISTRY.tangent(&op, &types, place)?,
        };
        let input = |input: &Input| match *input {
            Input::Operand(place) => ("operand", place),
            Input::Zeros(place) => ("zeros", place),
            Input::Result(place) => ("result", place),
            _ => ("vector", 0),
        };
        Ok(plan.map(|plan| {
            let attributes =
                plan.op.attributes().map(|(name, value)| (name.into(), value.to_string()));
            (
                plan.op.name().into(),
                attributes.collect(),
                plan.inputs.iter().map(input).collect(),
                plan.gives,
            )
        }))
    })
}

/// A module with its placeholders replaced. `python` has the jaxlib that reads the pretty form.
#[pyfunction]
fn legalize(
    py: Python,
    source: &[u8],
    prefix: &str,
    pretty: bool,
    mode: Mode,
    expand_rng: bool,
    python: PathBuf,
) -> PyResult<String> {
    let (emit, target, without, keep) = mode;
    let (text, ignores_emit) = detached(py, || {
        let options = LegalizeOptions::default().prefix(prefix).pretty(pretty).python(python);
        let options = options.emit(emit.parse()?).target(target.parse()?).expand_rng(expand_rng);
        let options = options.without(without).keep(keep);
        Ok((randhlo::legalize(&REGISTRY, source, &options)?.into_text(), options.ignores_emit()))
    })?;
    if ignores_emit { warn_of_emit(py).map(|()| text) } else { Ok(text) }
}

/// The JSON of one op's signature, or of them all.
#[pyfunction]
fn signatures(py: Python, name: Option<&str>) -> PyResult<String> {
    detached(py, || match name {
        Some(name) => randhlo::signature_json(&REGISTRY, name),
        None => Ok(randhlo::signatures_json(&REGISTRY)),
    })
}

/// The target for a platform of JAX's.
#[pyfunction]
fn target_for(platform: &str) -> &'static str {
    Target::for_platform(platform).name()
}

/// Runs the `randhlo` command, and gives its exit status. `itself` is how to start it again.
#[pyfunction]
fn command(itself: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    randhlo::cli::main(&itself, arguments)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Error, command, legalize, lower, plan, ports, signatures, target_for};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
