//! A cache's sizes, and how its heads divide among devices.

use super::refusal;
use crate::{
    Array, DType, Error, TensorType,
    runtime::{Buffer, Device, Result},
};

/// The sizes of a [`KvCache`](super::KvCache). None may be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The number of layers.
    pub layers: usize,
    /// The number of sequences.
    pub batch: usize,
    /// The most tokens that a sequence can have.
    pub capacity: usize,
    /// The number of heads, over all devices.
    pub heads: usize,
    /// The size of one head of K.
    pub key_size: usize,
    /// The size of one head of V.
    pub value_size: usize,
    /// The element type of K and V. On the devices, bf16 is kept as its bits, in `U16`, and
    /// float8 in `U8`.
    pub dtype: DType,
}

impl Layout {
    /// Refuses a cache that cannot be made on `devices`.
    pub(super) fn check(self, devices: &[Device]) -> Result<()> {
        let Self { layers, batch, capacity, heads, key_size, value_size, .. } = self;
        let names = ["layers", "batch", "capacity", "heads", "key_size", "value_size"];
        let sizes = [layers, batch, capacity, heads, key_size, value_size];
        for (name, size) in names.into_iter().zip(sizes) {
            if size == 0 {
                return Err(refusal(format!("`{name}` must be at least 1, got 0")));
            }
            if i32::try_from(size).is_err() {
                let message = format!("`{name}` is {size}; the limit is {}", i32::MAX);
                return Err(Error::limit(message).into());
            }
        }
        let count = devices.len();
        if !heads.is_multiple_of(count) {
            return Err(refusal(format!("{heads} heads do not divide among {count} devices")));
        }
        if devices.iter().any(|device| device.client() != devices[0].client()) {
            return Err(refusal("the devices must belong to one client".into()));
        }
        // Even the smallest buffer has its records.
        const RECORDS: usize = 1024;
        let mut part = 0;
        for ty in self.types(capacity, count) {
            ty.check_limits()?;
            part += ty.bytes() + RECORDS;
        }
        devices.iter().try_for_each(|device| {
            let sharers = devices.iter().filter(|other| device.shares_memory_with(other)).count();
            let on_device = (part as u64).saturating_mul((layers * sharers) as u64);
            // The host holds the zeros that `new` uploads.
            device.check_memory("this KV cache", on_device, part as u64)
        })
    }

    /// As the devices hold it. XLA's CPU backend writes in place in every type but bf16 and float8.
    pub(super) fn stored(self) -> Self {
        let is_narrow = self.dtype == DType::BF16 || self.dtype.is_float8();
        let dtype = self.dtype.unsigned().filter(|_| is_narrow).unwrap_or(self.dtype);
        Self { dtype, ..self }
    }

    /// The types of K and V for `tokens`, on one of `devices`.
    fn types(self, tokens: usize, devices: usize) -> [TensorType; 2] {
        [self.key_size, self.value_size].map(|size| {
            TensorType::new(&[self.batch, tokens, self.heads / devices, size], self.dtype)
        })
    }

    /// An empty K and V for one of `devices`.
    pub(super) fn zeros(self, devices: usize) -> Result<[Array; 2]> {
        let zeros = |ty: TensorType| Array::from_bytes(ty.clone(), vec![0; ty.bytes()]);
        let [k, v] = self.types(self.capacity, devices).map(zeros);
        Ok([k?, v?])
    }

    /// The number of tokens in `k` and `v`, which must be the share of one of `devices`.
    pub(super) fn tokens_in(self, k: &TensorType, v: &TensorType, devices: usize) -> Result<usize> {
        let tokens = k.static_shape()?.get(1).copied().unwrap_or(1);
        let [expected_k, expected_v] = self.types(tokens, devices);
        if (k, v) != (&expected_k, &expected_v) {
            return Err(refusal(format!(
                "K and V must be [batch, tokens, heads, size], such as {expected_k} and \
                 {expected_v}; got {k} and {v}"
            )));
        }
        Ok(tokens)
    }

    /// The number of tokens in `parts`, which must be K and V on each of `devices`.
    pub(super) fn tokens_on(
        self,
        devices: &[Device],
        parts: &[(&Buffer, &Buffer)],
    ) -> Result<usize> {
        let (given, count) = (parts.len(), devices.len());
        if given != count {
            return Err(refusal(format!("each of {count} devices needs a part, got {given}")));
        }
        let mut tokens = vec![];
        for (part, ((k, v), device)) in parts.iter().zip(devices).enumerate() {
            if k.device() != device || v.device() != device {
                return Err(refusal(format!("part {part} must be on device {}", device.index())));
            }
            tokens.push(self.tokens_in(&k.ty()?, &v.ty()?, count)?);
        }
        if tokens.iter().any(|&other| other != tokens[0]) {
            return Err(refusal(format!(
                "the parts must have as many tokens each, got {tokens:?}"
            )));
        }
        Ok(tokens[0])
    }
}

/// Part `part` of `count` of the heads of `x`, which is `[batch, tokens, heads, size]`, with its bits
/// read as `dtype`.
pub(super) fn heads_of(x: &Array, part: usize, count: usize, dtype: DType) -> Result<Array> {
    let mut shape = x.shape().to_vec();
    shape[2] /= count;
    let runs = x.bytes().chunks(bytes_per_token(x) / count).skip(part).step_by(count);
    Ok(Array::from_bytes(TensorType::new(&shape, dtype), runs.collect::<Vec<_>>().concat())?)
}

/// The first `tokens` of each of `parts`, with their heads side by side, read as `dtype`.
pub(super) fn join_heads(parts: &[Array], tokens: usize, dtype: DType) -> Result<Array> {
    let (mut shape, run) = (parts[0].shape().to_vec(), bytes_per_token(&parts[0]));
    let mut bytes = vec![];
    for row in 0..shape[0] {
        for start in (0..tokens).map(|token| (row * shape[1] + token) * run) {
            parts.iter().for_each(|part| bytes.extend_from_slice(&part.bytes()[start..][..run]));
        }
    }
    (shape[1], shape[2]) = (tokens, shape[2] * parts.len());
    Ok(Array::from_bytes(TensorType::new(&shape, dtype), bytes)?)
}

fn bytes_per_token(x: &Array) -> usize {
    TensorType::new(&x.shape()[2..], x.ty().dtype()).bytes()
}
