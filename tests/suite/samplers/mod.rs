//! Keys and samplers.

mod categorical;
mod direct;
mod edges;
mod extremes;
mod independence;
mod keys;
mod laws;
mod parameters;
mod permutations;
mod rows;
mod statistics;
mod streams;

use crate::support::{Case, run};
use randhlo::{Array, DType};

/// The results of a case on `operands`, its own operands and the key of a fixed seed.
fn results(line: &str, operands: &[Array]) -> Vec<Array> {
    let case = Case::new(line);
    run(&case.op, &[operands, &case.inputs(), &[Array::key(2011)]].concat())
}

/// The first result of a case, as numbers.
fn draw(line: &str) -> Vec<f64> {
    numbers(&results(line, &[])[0])
}

/// `Array::numbers`, fast enough for millions of elements in a debug build.
fn numbers(array: &Array) -> Vec<f64> {
    fn all<T: bytemuck::Pod + Into<f64>>(array: &Array) -> Vec<f64> {
        bytemuck::cast_slice::<_, T>(array.bytes()).iter().map(|&x| x.into()).collect()
    }
    match array.ty().dtype() {
        _ if array.ty().size() == 0 => vec![],
        DType::F32 => all::<f32>(array),
        DType::F64 => all::<f64>(array),
        DType::I32 => all::<i32>(array),
        DType::U32 => all::<u32>(array),
        DType::U8 | DType::Bool => all::<u8>(array),
        _ => array.numbers().collect(),
    }
}

/// `rows` copies of `row`.
fn repeated(row: &[f64], rows: usize, dtype: DType) -> Array {
    let ty = |shape: &[usize]| randhlo::TensorType::new(shape, dtype);
    let one = Array::from_numbers(ty(&[row.len()]), row.iter().copied()).unwrap();
    Array::from_bytes(ty(&[rows, row.len()]), one.bytes().repeat(rows)).unwrap()
}
