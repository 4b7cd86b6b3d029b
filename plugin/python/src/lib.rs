//! The extension module `randhlo._native`. Only text crosses, so its MLIR never meets jaxlib's.

use pyo3::{create_exception, exceptions::PyValueError, prelude::*};
use randhlo::{LegalizeOptions, Op, Registry, Target, TensorType};
use std::{path::PathBuf, sync::LazyLock};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::standard);

create_exception!(randhlo, Error, PyValueError, "An op or a module cannot be lowered.");

/// The name, shape and element type of each operand or result.
type Ports = Vec<(&'static str, Vec<usize>, &'static str)>;

fn ports(ports: &[(&'static str, TensorType)]) -> Ports {
    ports.iter().map(|(name, ty)| (*name, ty.shape().to_vec(), ty.dtype().name())).collect()
}

/// Runs `work` while other Python threads go on.
fn detached<T: Send>(py: Python, work: impl Send + FnOnce() -> randhlo::Result<T>) -> PyResult<T> {
    py.detach(work).map_err(|error| Error::new_err(error.to_string()))
}

/// One op's module, operands and results. Types and values are written as on the command line.
#[pyfunction]
fn lower(
    py: Python,
    name: &str,
    types: Vec<String>,
    attributes: Vec<(String, String)>,
    emit: &str,
    target: &str,
) -> PyResult<(String, Ports, Ports)> {
    detached(py, || {
        let mut op = Op::new(name).emit(emit.parse()?).target(target.parse()?);
        for (name, value) in attributes {
            let value = value.parse::<randhlo::Value>().map_err(|error| error.within(&name))?;
            op = op.attr(name, value);
        }
        let types: Vec<TensorType> = types.iter().map(|ty| ty.parse()).collect::<Result<_, _>>()?;
        let lowered = randhlo::lower(&REGISTRY, &op, &types)?;
        Ok((lowered.text().to_owned(), ports(lowered.operands()), ports(lowered.results())))
    })
}

/// A module with its placeholders replaced. `python` has the jaxlib that reads the pretty form.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn legalize(
    py: Python,
    source: &[u8],
    prefix: &str,
    emit: &str,
    pretty: bool,
    target: &str,
    expand_rng: bool,
    python: PathBuf,
) -> PyResult<String> {
    detached(py, || {
        let options = LegalizeOptions::default().prefix(prefix).emit(emit.parse()?);
        let options =
            options.target(target.parse()?).expand_rng(expand_rng).pretty(pretty).python(python);
        Ok(randhlo::legalize(&REGISTRY, source, &options)?.into_text())
    })
}

/// Whether the op's last operand is a key.
#[pyfunction]
fn takes_key(py: Python, name: &str) -> PyResult<bool> {
    detached(py, || Ok(REGISTRY.signature(name)?.has_key()))
}

/// The target for a platform of JAX's.
#[pyfunction]
fn target_for(platform: &str) -> &'static str {
    Target::for_platform(platform).name()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Error, legalize, lower, takes_key, target_for};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
