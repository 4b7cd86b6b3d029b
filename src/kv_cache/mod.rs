//! The keys and values of a transformer's attention, kept on PJRT devices between steps.
//!
//! ```
//! use randhlo::{DType, kv_cache::{KvCache, Layout}, runtime::Client};
//!
//! let layout = Layout {
//!     layers: 2, batch: 1, capacity: 16, heads: 4, key_size: 8, value_size: 6, dtype: DType::F32,
//! };
//! let mut cache = KvCache::new(layout, &Client::new()?.devices()[..2])?;
//! cache.append(0, &"1x3x4x8xf32=1".parse()?, &"1x3x4x6xf32=2".parse()?)?;
//! assert_eq!((cache.size(0)?, cache.size(1)?), (3, 0));
//!
//! let (k, _) = cache.duplicate(2)?.read(0)?;
//! assert_eq!(k, "1x2x4x8xf32=1".parse()?);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod layout;
mod programs;

pub use layout::Layout;

use crate::{
    Array, Error,
    runtime::{Buffer, Device, Result},
};
use programs::{Programs, Step};
use std::sync::Arc;

/// K and V for each layer, with the heads split evenly over some devices. Dropping it frees them.
///
/// Each layer has a size of its own, because a forward pass appends to one layer after another.
/// A call that is refused changes nothing.
#[derive(Debug)]
pub struct KvCache {
    layout: Layout,
    devices: Vec<Device>,
    layers: Vec<Layer>,
    programs: Arc<Programs>,
}

#[derive(Debug)]
struct Layer {
    size: usize,
    /// K and V for each device in turn. Empty if a device failed after they were donated to it.
    buffers: Vec<Buffer>,
}

impl KvCache {
    /// An empty cache. Device `i` of `n` holds the `i`-th `n`-th of the heads.
    pub fn new(layout: Layout, devices: &[Device]) -> Result<Self> {
        layout.check(devices)?;
        let zeros = layout.stored().zeros(devices.len())?;
        let layer = |_| {
            let both = devices.iter().flat_map(|device| zeros.iter().map(|it| device.upload(it)));
            Ok(Layer { size: 0, buffers: both.collect::<Result<_>>()? })
        };
        let layers = (0..layout.layers).map(layer).collect::<Result<_>>()?;
        Ok(Self { layout, devices: devices.to_vec(), layers, programs: Arc::default() })
    }

    /// The sizes that it was made with.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of tokens in `layer`.
    pub fn size(&self, layer: usize) -> Result<usize> {
        Ok(self.layer(layer)?.size)
    }

    /// Adds tokens to `layer`, in place. `k` and `v` are `[batch, tokens, heads, size]`.
    pub fn append(&mut self, layer: usize, k: &Array, v: &Array) -> Result<()> {
        self.layout.tokens_in(k.ty(), v.ty(), 1)?;
        let (count, stored) = (self.devices.len(), self.layout.stored().dtype);
        let upload = |(part, device): (usize, &Device)| {
            let upload = |x| device.upload(&layout::heads_of(x, part, count, stored)?);
            Ok((upload(k)?, upload(v)?))
        };
        let parts: Vec<_> = self.devices.iter().enumerate().map(upload).collect::<Result<_>>()?;
        self.append_parts(layer, &parts.iter().map(|(k, v)| (k, v)).collect::<Vec<_>>())
    }

    /// [`Self::append`] for tokens that are on the devices already: K and V for each device's heads.
    /// For bf16, they must be bitcast to `U16`, and for float8 to `U8`.
    pub fn append_parts(&mut self, layer: usize, parts: &[(&Buffer, &Buffer)]) -> Result<()> {
        let size = self.size(layer)?;
        let tokens = self.layout.stored().tokens_on(&self.devices, parts)?;
        let capacity = self.layout.capacity;
        if tokens > capacity - size {
            return Err(refusal(format!(
                "layer {layer} holds {size} of {capacity} tokens, and has no room for {tokens} more"
            )));
        }
        let start = Array::new(&[], &[size as i32])?;
        let added = parts.iter().flat_map(|&(k, v)| [k, v]);
        let steps = self.layers[layer].buffers.iter().zip(added);
        let steps =
            steps.map(|(cache, x)| self.programs.step("CacheAppend", cache, Some(x), &start));
        let steps: Vec<_> = steps.collect::<Result<_>>()?;
        self.layers[layer].update(&steps)?;
        self.layers[layer].size += tokens;
        Ok(())
    }

    /// Copies the tokens of `layer` to the host, as K and V of `[batch, tokens, heads, size]`.
    pub fn read(&self, layer: usize) -> Result<(Array, Array)> {
        let Layer { size, buffers } = self.layer(layer)?;
        let joined = |first| {
            let parts = buffers.iter().skip(first).step_by(2).map(Buffer::download);
            layout::join_heads(&parts.collect::<Result<Vec<_>>>()?, *size, self.layout.dtype)
        };
        Ok((joined(0)?, joined(1)?))
    }

    /// K and V of `layer` on each device, as `[batch, capacity, heads / devices, size]`, for an
    /// attention that runs there. It must mask the tokens from [`Self::size`] on, as CacheRead does.
    /// For bf16, they hold its bits as `U16`, and for float8 as `U8`.
    pub fn parts(&self, layer: usize) -> Result<Vec<(&Buffer, &Buffer)>> {
        Ok(self.layer(layer)?.buffers.chunks(2).map(|both| (&both[0], &both[1])).collect())
    }

    /// Moves the rows in `keep` to the front of the batch, in order, and returns how many they are.
    /// The other rows become zeros. The batch and the sizes stay as they were.
    pub fn prune(&mut self, keep: &[bool]) -> Result<usize> {
        let (given, batch) = (keep.len(), self.layout.batch);
        if given != batch {
            return Err(refusal(format!("`keep` has {given} rows, but the batch has {batch}")));
        }
        self.require_every_layer()?;
        let steps = self.steps("CachePrune", &self.layers[0], &Array::new(&[batch], keep)?)?;
        self.layers.iter_mut().try_for_each(|layer| layer.update(&steps))?;
        Ok(keep.iter().filter(|&&is_kept| is_kept).count())
    }

    /// Forgets every token, and keeps the memory.
    pub fn reset(&mut self) {
        self.layers.iter_mut().for_each(|layer| layer.size = 0);
    }

    /// A deep copy of the first `tokens` of each layer, or of all that it has if those are fewer.
    /// It has the same capacity, and each part is made on the device of its original.
    pub fn duplicate(&self, tokens: usize) -> Result<Self> {
        self.require_every_layer()?;
        let longest = self.layers.iter().map(|layer| layer.size).max().unwrap_or(0);
        if tokens > longest {
            return Err(refusal(format!("cannot duplicate {tokens} tokens of {longest}")));
        }
        self.layout.check(&self.devices)?;
        let copy = |layer: &Layer| {
            let size = layer.size.min(tokens);
            let steps = self.steps("CacheRead", layer, &Array::new(&[], &[size as i32])?)?;
            let copies =
                steps.iter().zip(&layer.buffers).map(|(step, buffer)| step.run(buffer.into()));
            Ok(Layer { size, buffers: copies.collect::<Result<_>>()? })
        };
        let layers = self.layers.iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { layers, devices: self.devices.clone(), programs: self.programs.clone(), ..*self })
    }

    fn layer(&self, index: usize) -> Result<&Layer> {
        let count = self.layers.len();
        match self.layers.get(index) {
            None => Err(refusal(format!("there is no layer {index}; the cache has {count}"))),
            Some(layer) if layer.buffers.is_empty() => {
                Err(refusal(format!("layer {index} was lost when a device failed")))
            }
            Some(layer) => Ok(layer),
        }
    }

    fn require_every_layer(&self) -> Result<()> {
        (0..self.layers.len()).try_for_each(|index| self.layer(index).map(drop))
    }

    fn steps(
        &self,
        op: &'static str,
        layer: &Layer,
        operand: &Array,
    ) -> Result<Vec<Step<'static>>> {
        layer.buffers.iter().map(|cache| self.programs.step(op, cache, None, operand)).collect()
    }
}

impl Layer {
    /// Donates each buffer to its step.
    fn update(&mut self, steps: &[Step]) -> Result<()> {
        let donated = steps.iter().zip(std::mem::take(&mut self.buffers));
        self.buffers =
            donated.map(|(step, buffer)| step.run(buffer.into())).collect::<Result<_>>()?;
        Ok(())
    }
}

fn refusal(message: String) -> crate::runtime::Error {
    Error::input(message).into()
}
