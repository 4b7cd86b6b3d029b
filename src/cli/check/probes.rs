//! A small computation for each feature that the rules use, with its result on the host.

use randhlo::{
    DType::{self, *},
    Value,
    hlo::Tensor,
};

/// This many elements make a backend vectorise.
pub const SIZE: usize = 1024;

pub struct Probe {
    pub feature: &'static str,
    /// An `I32` or `F32` vector, from two vectors of random `I32`.
    pub build: for<'b> fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    /// Its element i.
    pub expect: fn(&[i32], &[i32], usize) -> Value,
}

/// A probe whose element depends only on those of the operands at its own place.
macro_rules! each {
    ($feature:literal, |$x:pat_param, $y:pat_param| $build:expr, $expect:expr) => {
        Probe {
            feature: $feature,
            build: |$x, $y| $build,
            expect: |x, y, i| {
                let ($x, $y) = (x[i], y[i]);
                $expect.into()
            },
        }
    };
}

/// A probe of a function of the floats in (0, 4).
macro_rules! real {
    ($feature:literal, $method:ident) => {
        each!(
            $feature,
            |x, _| (((x & 0xffff).cast(F32) + 0.5) * (1.0 / 16384.0)).$method(),
            ((f64::from(x & 0xffff) + 0.5) / 16384.0).$method()
        )
    };
}

/// Signed and unsigned arithmetic differ in each of these steps.
fn exercise<'b>(x: Tensor<'b>, y: Tensor<'b>, dtype: DType) -> Tensor<'b> {
    let spare = 32 - dtype.bits().min(32);
    let [x, y] = [x, y].map(|it| if dtype.is_signed() { it } else { it.bitcast(U32) } >> spare);
    let [x, y] = [x, y].map(|it| it.cast(dtype));
    let (a, b) = (x * y + x, (y << 1) - x);
    let result = a.lt(b).select(a >> 3, a.min(x)) >> (dtype.bits() - dtype.bits().min(32));
    if dtype.bits() < 32 || dtype.is_signed() {
        result.cast(I32)
    } else {
        result.cast(U32).bitcast(I32)
    }
}

macro_rules! integers {
    ($feature:literal, $dtype:ident, $rust:ty, $word:ty) => {
        each!($feature, |x, y| exercise(x, y, $dtype), {
            let [x, y] = [x, y].map(|it| (it as $word >> (32 - <$rust>::BITS.min(32))) as $rust);
            let (a, b) = (x.wrapping_mul(y).wrapping_add(x), (y << 1).wrapping_sub(x));
            (if a < b { a >> 3 } else { a.min(x) } >> (<$rust>::BITS - <$rust>::BITS.min(32)))
                as i32
        })
    };
}

/// Each of these can be decomposed or named in `--without`. A probe uses few features of later ones.
pub const PROBES: &[Probe] = &[
    each!("add", |x, y| x + y, x.wrapping_add(y)),
    each!("subtract", |x, y| x - y, x.wrapping_sub(y)),
    each!("multiply", |x, y| x * y, x.wrapping_mul(y)),
    each!("select", |x, y| x.lt(y).select(x + y, x), if x < y { x.wrapping_add(y) } else { x }),
    each!("and", |x, y| x & y, x & y),
    each!("or", |x, y| x | y, x | y),
    each!("xor", |x, y| x ^ y, x ^ y),
    each!("not", |x, _| !x, !x),
    each!("negate", |x, _| -x, x.wrapping_neg()),
    each!("abs", |x, _| (x | 1).abs(), (x | 1).abs()),
    each!("minimum", |x, y| x.min(y), x.min(y)),
    each!("maximum", |x, y| x.max(y), x.max(y)),
    each!("shift_left", |x, y| x << (y & 31), x << (y & 31)),
    each!("shift_right_arithmetic", |x, y| x >> (y & 31), x >> (y & 31)),
    each!("divide", |x, y| x / (y & 0xffff | 2), x / (y & 0xffff | 2)),
    each!("remainder", |x, y| x % (y & 0xffff | 2), x % (y & 0xffff | 2)),
    each!(
        "bitcast_convert",
        |x, _| (x & 0xffff | 0x4b00_0000).bitcast(F32).cast(I32),
        (x & 0xffff) + (1 << 23)
    ),
    each!(
        "unsigned",
        |x, y| {
            let [a, b] = [x, y].map(|it| it.bitcast(U32));
            a.lt(b).select(a / (b | 1) + (a.cast(F32) * 0.25).cast(U32), a.max(b) * b).bitcast(I32)
        },
        {
            let [a, b] = [x, y].map(i32::cast_unsigned);
            if a < b { a / (b | 1) + (a as f32 * 0.25) as u32 } else { a.max(b).wrapping_mul(b) }
                .cast_signed()
        }
    ),
    each!(
        "shift_right_logical",
        |x, y| (x.bitcast(U32) >> (y & 31).bitcast(U32)).bitcast(I32),
        (x.cast_unsigned() >> (y & 31)).cast_signed()
    ),
    integers!("ui32", U32, u32, u32),
    integers!("ui64", U64, u64, u32),
    each!(
        "i64",
        |x, y| (x.cast(I64) * y.cast(I64)).lt(x.cast(I64) << 30).select(x, y),
        if i64::from(x) * i64::from(y) < i64::from(x) << 30 { x } else { y }
    ),
    integers!("ui16", U16, u16, u32),
    integers!("i16", I16, i16, i32),
    integers!("ui8", U8, u8, u32),
    integers!("i8", I8, i8, i32),
    each!("f64", |x, y| (x.cast(F64) + (y & 7).cast(F64) - x.cast(F64)).cast(I32), {
        let _ = x;
        y & 7
    }),
    each!("f16", |x, y| ((x & 31).cast(F16) * (y & 31).cast(F16)).cast(I32), (x & 31) * (y & 31)),
    each!(
        "bf16",
        |x, y| ((x & 15).cast(BF16) * (y & 15).cast(BF16)).cast(I32),
        (x & 15) * (y & 15)
    ),
    each!(
        "count_leading_zeros",
        |x, y| ((x & i32::MAX) >> (y & 31)).leading_zeros(),
        ((x & i32::MAX) >> (y & 31)).leading_zeros()
    ),
    each!("popcnt", |x, _| x.count_ones(), x.count_ones()),
    each!(
        "is_finite",
        |x, _| x.bitcast(F32).is_finite().cast(I32),
        i32::from(f32::from_bits(x.cast_unsigned()).is_finite())
    ),
    each!("sign", |x, _| x.cast(F32).sign(), f64::from(x.signum())),
    real!("floor", floor),
    real!("ceil", ceil),
    real!("round_nearest_even", round_ties_even),
    real!("sqrt", sqrt),
    real!("log", ln),
    real!("log_plus_one", ln_1p),
    real!("exponential", exp),
    real!("exponential_minus_one", exp_m1),
    each!(
        "map",
        |x, y| x.builder().map(&[x, y], |pair| pair[0].lt(pair[1]).cast(I32)),
        i32::from(x < y)
    ),
    each!("optimization_barrier", |x, y| x.builder().barrier(&[x])[0] + y, x.wrapping_add(y)),
    Probe {
        feature: "iota",
        build: |x, _| x + x.builder().iota(&[SIZE], 0, I32),
        expect: |x, _, i| x[i].wrapping_add(i as i32).into(),
    },
    Probe {
        feature: "transpose",
        build: |x, _| x.reshape(&[32, 32]).transpose(&[1, 0]).flatten(),
        expect: |x, _, i| x[i % 32 * 32 + i / 32].into(),
    },
    Probe {
        feature: "concatenate",
        build: |x, y| x.builder().concatenate(&[x.slice(0, 0..5), y.slice(0, 5..SIZE)], 0),
        expect: |x, y, i| if i < 5 { x[i] } else { y[i] }.into(),
    },
    Probe {
        feature: "pad",
        build: |x, _| x.slice(0, 3..SIZE - 2).pad(0, 3, 2, 7),
        expect: |x, _, i| if (3..SIZE - 2).contains(&i) { x[i] } else { 7 }.into(),
    },
    Probe {
        feature: "dynamic_slice",
        build: |x, y| x.dynamic_slice(&[y.at(0, 0) & 255], &[1]).broadcast_to(&[SIZE]),
        expect: |x, y, _| x[y[0] as usize & 255].into(),
    },
    Probe {
        feature: "dynamic_update_slice",
        build: |x, y| x.dynamic_update_slice(y.slice(0, 0..1), &[y.at(0, 0) & 255]),
        expect: |x, y, i| if i == y[0] as usize & 255 { y[0] } else { x[i] }.into(),
    },
    Probe {
        feature: "reduce",
        build: |x, _| (x & 255).sum(&[0]).broadcast_to(&[SIZE]),
        expect: |x, _, _| x.iter().map(|it| it & 255).sum::<i32>().into(),
    },
    Probe {
        feature: "reduce_window",
        build: |x, _| (x & 255).cumsum(0),
        expect: |x, _, i| x[..=i].iter().map(|it| it & 255).sum::<i32>().into(),
    },
    Probe {
        feature: "case",
        build: |x, y| {
            let is_less = x.at(0, 0).lt(y.at(0, 0));
            let [a, b] = [is_less, !is_less].map(|it| it.branch(|| [x + y], || [x * y])[0]);
            a + b * 3
        },
        expect: |x, y, i| {
            let (sum, product) = (x[i].wrapping_add(y[i]), x[i].wrapping_mul(y[i]));
            let (a, b) = if x[0] < y[0] { (sum, product) } else { (product, sum) };
            a.wrapping_add(b.wrapping_mul(3)).into()
        },
    },
    Probe {
        feature: "while",
        build: |x, y| {
            let first = [y.at(0, 0) & 3, x];
            x.builder().while_loop(first, |[turn, _]| turn.lt(9), |[turn, x]| [turn + 1, x + y])[1]
        },
        expect: |x, y, i| x[i].wrapping_add(y[i].wrapping_mul(9 - (y[0] & 3))).into(),
    },
    Probe {
        feature: "gather",
        build: |x, y| x.take(y & (SIZE - 1)),
        expect: |x, y, i| x[y[i] as usize % SIZE].into(),
    },
    Probe {
        feature: "scatter",
        build: |x, y| {
            let places = (x.builder().iota(&[SIZE], 0, I32) * 5 + y.at(0, 0)) & (SIZE - 1);
            x.scatter(&[0], places.unsqueeze(1), y, |old, new| old + new)
        },
        expect: |x, y, i| {
            let source = (0..SIZE).find(|it| (it * 5).wrapping_add(y[0] as usize) % SIZE == i);
            x[i].wrapping_add(source.map_or(0, |it| y[it])).into()
        },
    },
    Probe {
        feature: "sort",
        build: |x, _| x.builder().sort([x.reshape(&[32, 32])], 1, |[a], [b]| a.lt(b))[0].flatten(),
        expect: |x, _, i| (*x[i / 32 * 32..][..32].to_vec().select_nth_unstable(i % 32).1).into(),
    },
];
