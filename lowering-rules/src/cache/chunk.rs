//! A padded chunk of tokens for a dense cache. Only its first `count` tokens are real, and each is
//! written by itself, so the padding touches nothing and may reach past the capacity.

use randhlo_hlo::{DType::I32, Dim, Tensor, replaced};
use randhlo_targets::ops::write_each;

pub(super) struct Chunk<'b> {
    axis: usize,
    /// Whether the real tokens fit, for each size.
    pub fits: Tensor<'b>,
    /// Each token's position in the cache, and whether it is written. Both have the sizes' axes, and
    /// then one of tokens.
    positions: Tensor<'b>,
    is_written: Tensor<'b>,
}

impl<'b> Chunk<'b> {
    /// `length` tokens that go to `size` along `axis` of `cache`.
    pub fn new(
        cache: Tensor<'b>,
        axis: usize,
        size: Tensor<'b>,
        length: Dim,
        count: Tensor<'b>,
    ) -> Self {
        let (builder, shape) = (cache.builder(), [size.shape(), &[length]].concat());
        let room = builder.size(cache.shape()[axis], I32) - count.max(0);
        let fits = count.ge(0)
            & count.le(builder.size(length, I32))
            & size.ge(0)
            & size.le(room.cast(size.dtype()));
        let tokens = builder.iota(&shape, size.rank(), I32);
        let positions = fits.select(size, 0).cast(I32).spread_to(&shape) + tokens;
        Self {
            axis,
            fits,
            positions,
            is_written: tokens.lt(fits.select(count, 0).spread_to(&shape)),
        }
    }

    /// `cache` with the real tokens of `x`.
    pub fn write(&self, cache: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
        if cache.is_empty() || x.is_empty() {
            return cache;
        }
        let (builder, mut token) = (cache.builder(), replaced(x.shape(), self.axis, 1));
        let mut starts = vec![self.positions.full_like(0); self.axis + 1];
        for (axis, places) in self.places() {
            (token[axis], starts[axis]) = (1.into(), places);
        }
        // A token may span the first axis, and a skipped one must lie outside it altogether.
        starts[0] = self.is_written.select(starts[0], i32::MIN);
        let starts = builder.stack(&Vec::from_iter(starts.iter().map(|it| it.flatten())), 1);
        let slices =
            x.transpose(&self.tokens_first(x)).reshape(&[&starts.shape()[..1], &token].concat());
        write_each(cache, slices, starts)
    }

    /// What `cache` holds where the real tokens go, with `zeros` for the padding.
    pub fn read(&self, cache: Tensor<'b>, zeros: Tensor<'b>) -> Tensor<'b> {
        if cache.is_empty() || zeros.is_empty() {
            return zeros;
        }
        let (axes, places): (Vec<_>, Vec<_>) = self.places().unzip();
        let tokens = cache.gather(&axes, cache.builder().stack(&places, self.positions.rank()));
        let order = self.tokens_first(cache);
        let back = Vec::from_iter(
            (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis)),
        );
        self.is_written.spread_to(tokens.shape()).select(tokens, 0).transpose(&back)
    }

    /// The axes of the cache that tell the tokens apart, and each token's place along them.
    fn places(&self) -> impl Iterator<Item = (usize, Tensor<'b>)> {
        let rows = self.positions.builder().iota(self.positions.shape(), 0, I32);
        (self.fits.rank() == 1)
            .then_some((0, rows))
            .into_iter()
            .chain([(self.axis, self.positions)])
    }

    /// The axes of `x`, with those of [`Self::places`] first.
    fn tokens_first(&self, x: Tensor) -> Vec<usize> {
        let mut axes = x.axes();
        axes[self.fits.rank()..=self.axis].rotate_right(1);
        axes
    }
}
