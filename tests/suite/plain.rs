//! Tensors for plain loops on the host, and seeded inputs for them.

use crate::support::{CLIENT, lower};
use rand::{RngExt, SeedableRng};
use randhlo::{Array, DType, Op, TensorType, host::ThreeFry};
use std::ops::{Index, IndexMut, RangeInclusive};

/// A tensor whose elements are all held as `f64`, and rounded once by [`Self::to_array`].
#[derive(Clone, Debug)]
pub struct Plain {
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub elements: Vec<f64>,
}

impl Plain {
    pub fn full(value: impl Into<f64>, shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype, elements: vec![value.into(); shape.iter().product()] }
    }

    pub fn to_array(&self) -> Array {
        let ty = TensorType::new(&self.shape, self.dtype);
        Array::from_numbers(ty, self.elements.iter().copied()).unwrap()
    }

    fn offset(&self, index: &[usize]) -> usize {
        let axes = index.iter().zip(&self.shape);
        assert!(index.len() == self.shape.len() && axes.clone().all(|(at, size)| at < size));
        axes.fold(0, |offset, (at, size)| offset * size + at)
    }
}

impl From<&Array> for Plain {
    fn from(array: &Array) -> Self {
        let (shape, dtype) = (array.shape().into(), array.ty().dtype());
        Self { shape, dtype, elements: array.numbers().collect() }
    }
}

impl<I: AsRef<[usize]>> Index<I> for Plain {
    type Output = f64;

    fn index(&self, index: I) -> &f64 {
        &self.elements[self.offset(index.as_ref())]
    }
}

impl<I: AsRef<[usize]>> IndexMut<I> for Plain {
    fn index_mut(&mut self, index: I) -> &mut f64 {
        let offset = self.offset(index.as_ref());
        &mut self.elements[offset]
    }
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let extend = |all: Vec<Vec<usize>>, &size: &usize| {
        all.iter().flat_map(|start| (0..size).map(|at| [start, &[at][..]].concat())).collect()
    };
    shape.iter().fold(vec![vec![]], extend).into_iter()
}

/// Makes a test's inputs.
pub struct Dice(pub ThreeFry);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ThreeFry::seed_from_u64(seed))
    }

    /// Whole numbers, on which float arithmetic is exact in any order.
    pub fn whole(&mut self, range: RangeInclusive<i64>, shape: &[usize], dtype: DType) -> Array {
        let ty = TensorType::new(shape, dtype);
        let numbers = (0..ty.size()).map(|_| self.0.random_range(range.clone()));
        Array::from_numbers(ty, numbers).unwrap()
    }

    /// Elements picked from `choices`.
    pub fn among<T>(&mut self, choices: &[T], shape: &[usize], dtype: DType) -> Array
    where
        T: num_traits::ToPrimitive + Copy,
    {
        let ty = TensorType::new(shape, dtype);
        let numbers = (0..ty.size()).map(|_| choices[self.0.random_range(..choices.len())]);
        Array::from_numbers(ty, numbers).unwrap()
    }
}

/// Holds `op` on PJRT to `reference` on several inputs of one type, since compiling is the slow part.
pub fn agree(
    op: &Op,
    reference: fn(&Op, &[Array]) -> Vec<Array>,
    seed: u64,
    inputs: impl Fn(&mut Dice) -> Vec<Array>,
) {
    let mut dice = Dice::new(seed);
    let executable = CLIENT.compile(lower(op, &inputs(&mut dice)).text()).unwrap();
    for inputs in std::iter::repeat_with(|| inputs(&mut dice)).take(8) {
        assert_eq!(executable.run(&inputs).unwrap(), reference(op, &inputs), "{op} on {inputs:?}");
    }
}

/// Runs each line's case on PJRT. The results must be the literals after its `->`.
pub fn expect(lines: &str) {
    for line in lines.trim().lines() {
        let (case, results) = line.split_once("->").unwrap();
        let results: Vec<_> = results.split_whitespace().map(crate::support::array).collect();
        assert_eq!(crate::support::Case::new(case).run(), results, "{}", case.trim());
    }
}
