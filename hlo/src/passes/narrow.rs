//! Computes each 64-bit integer as two 32-bit words, for backends whose registers are no wider.

use crate::DType::{self, Bool, F32, I32, U32, U64};
use crate::Function::{self, *};
use crate::{
    Block, Builder, Dim, Graph, Op, Result, Tensor, TensorType,
    builder::Replay,
    ir::{Direction, Node, Number, ValueId},
};

/// How well a backend does with 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WideIntegers {
    /// They are as fast as any.
    Fast,
    /// Each op takes several instructions, as on a GPU, though a widening product takes one.
    Slow,
    /// It has no 64-bit type at all.
    Missing,
}

/// The low word and the high one, both `U32`.
type Words<'b> = [Tensor<'b>; 2];

#[derive(Clone, Copy)]
enum Value<'b> {
    Narrow(Tensor<'b>),
    Wide(Words<'b>),
}

use Value::{Narrow, Wide};

const WORD: f64 = (1u64 << 32) as f64;

/// The types of the real numbers that the graph reads or gives. Its caller evidently has them.
pub fn interface_types(graph: &mut Graph) -> Vec<DType> {
    let mut used = Default::default();
    graph.body.prune(&mut used);
    let arguments = graph.body.arguments.clone().filter(|id| used.contains(id));
    let interface = graph.builder.0.types(arguments.chain(graph.body.results.iter().copied()));
    interface.iter().map(|ty| ty.dtype().complex_part().unwrap_or(ty.dtype())).collect()
}

/// Computes each 64-bit integer as two words. An argument or a result of the graph keeps its type,
/// and is a bitcast of its words.
pub fn split_wide_integers(graph: Graph, support: WideIntegers) -> Result<Graph> {
    if support == WideIntegers::Fast {
        return Ok(graph);
    }
    let builder = graph.builder;
    graph.rebuilt(|arguments| {
        let pass = Pass { builder, support, replay: Replay::default() };
        let results =
            pass.block(&graph.body, &Vec::from_iter(arguments.iter().copied().map(in_words)));
        let whole = |(value, &id)| match value {
            Narrow(x) => x,
            Wide(words) => stacked(words).bitcast(builder.0.ty(id).dtype()),
        };
        results.into_iter().zip(&graph.body.results).map(whole).collect()
    })
}

struct Pass<'b> {
    builder: Builder<'b>,
    support: WideIntegers,
    replay: Replay<Value<'b>>,
}

impl<'b> Pass<'b> {
    fn block(&self, block: &Block, arguments: &[Value<'b>]) -> Vec<Value<'b>> {
        self.replay.run(block, arguments, |node, operands| {
            self.node(node, operands).unwrap_or_else(|| self.as_it_is(node, operands))
        })
    }

    fn types(&self, node: &Node) -> Vec<TensorType> {
        self.builder.0.types(node.results.clone())
    }

    fn node(&self, node: &Node, operands: &[Value<'b>]) -> Option<Vec<Value<'b>>> {
        let types = &self.types(node);
        let is_narrow = |value: &Value| matches!(value, Narrow(_));
        let all_narrow = operands.iter().all(is_narrow) && !types.iter().any(is_wide);
        let (builder, ty) = (self.builder, &types[0]);
        let each_word = |op: Op, operands: &dyn Fn(usize) -> Vec<Tensor<'b>>| {
            Wide([0, 1].map(|word| builder.emit(op.clone(), &operands(word), word_type(ty))))
        };
        let is_countable =
            |x: Tensor| x.shape().iter().all(|&it| Dim::Static(i32::MAX as usize).may_hold(it));
        Some(vec![match (&node.op, operands) {
            (Op::While | Op::Case { .. } | Op::Call { .. } | Op::Reduce { .. }, _)
            | (Op::Sort { .. } | Op::Barrier, _) => {
                return Some(self.side_by_side(node, operands));
            }
            _ if all_narrow => return Some(self.side_by_side(node, operands)),
            (
                Op::Gather { .. } | Op::Scatter { .. } | Op::UpdateSlices,
                &[Narrow(table), index, ..],
            ) if is_countable(table) => {
                let index = self.index(index, node.operands[1]);
                let operands = [&[Narrow(table), Narrow(index)], &operands[2..]].concat();
                return Some(self.side_by_side(node, &operands));
            }
            (Op::Gather { .. }, &[Wide(table), index]) if is_countable(table[0]) => {
                let index = self.index(index, node.operands[1]);
                each_word(node.op.clone(), &|word| vec![table[word], index])
            }
            (Op::DynamicSlice | Op::DynamicUpdateSlice, _)
                if is_countable(flattened(operands)[0]) =>
            {
                let (data, starts) =
                    operands.split_at(1 + usize::from(node.op != Op::DynamicSlice));
                let ids = &node.operands[data.len()..];
                let starts =
                    Vec::from_iter(starts.iter().zip(ids).map(|(&x, &id)| self.index(x, id)));
                let with_starts = |word: usize| {
                    let data = data.iter().map(|&x| flattened(&[x])[word]);
                    Vec::from_iter(data.chain(starts.iter().copied()))
                };
                match is_wide(ty) {
                    true => each_word(node.op.clone(), &with_starts),
                    false => Narrow(builder.emit(node.op.clone(), &with_starts(0), ty.clone())),
                }
            }
            (Op::Constant(numbers), _) => Wide([0, 32].map(|shift| {
                let word = |number: &Number| match *number {
                    Number::Int(x) => Number::Int(x >> shift).stored_as(U32),
                    float => float,
                };
                builder.constant(numbers.iter().map(word).collect(), word_type(ty))
            })),
            (&Op::Iota { axis }, _) => Wide(iota(builder, ty.shape(), axis)),
            (Op::Bitcast, &[x]) => bitcast(x, ty.dtype())?,
            (Op::Map(Mul), &[Wide(a), Wide(b)]) => {
                let high = match self.support {
                    WideIntegers::Missing => a[0].high_product(b[0]),
                    _ => split(a[0].cast(U64) * b[0].cast(U64))[1],
                };
                Wide([a[0] * b[0], high + a[0] * b[1] + a[1] * b[0]])
            }
            (&Op::Map(function), _) => {
                map(function, operands, builder.0.ty(node.operands[0]).dtype(), ty.dtype())?
            }
            (op, _) if op.only_moves() => {
                let words: Vec<_> = operands.iter().map(|&it| flattened(&[it])).collect();
                each_word(op.clone(), &|word| words.iter().map(|words| words[word]).collect())
            }
            _ => return None,
        }])
    }

    /// The value `id` as an index of at most 32 bits.
    fn index(&self, index: Value<'b>, id: ValueId) -> Tensor<'b> {
        match index {
            Narrow(index) => index,
            Wide(words) => saturated(words, self.builder.0.ty(id).dtype().is_signed()),
        }
    }

    /// The op with two operands, arguments and results in the place of each wide one.
    fn side_by_side(&self, node: &Node, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let types = &self.types(node);
        let region = |region: &Block| {
            let types = self.builder.0.types(region.arguments.clone());
            let is_comparator = matches!(node.op, Op::Sort { .. });
            self.builder.region(&flattened_types(&types), region.captures, |words| {
                let arguments =
                    if is_comparator { paired(words, &types) } else { grouped(words, &types) };
                flattened(&self.block(region, &arguments))
            })
        };
        let (op, regions) = (node.op.clone(), node.regions.iter().map(region).collect());
        let words =
            self.builder.emit_many(op, &flattened(operands), regions, flattened_types(types));
        grouped(&words, types)
    }

    /// An op that has no form in words keeps its 64-bit type.
    fn as_it_is(&self, node: &Node, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        let builder = self.builder;
        let joined = |(&operand, &id)| match operand {
            Narrow(x) => x,
            Wide([low, high]) => {
                (low.cast(U64) | high.cast(U64) << 32).bitcast(builder.0.ty(id).dtype())
            }
        };
        let operands: Vec<_> = operands.iter().zip(&node.operands).map(joined).collect();
        let results = builder.copy_node(&Replay::default(), node, &operands).into_iter();
        results.map(|x| if is_wide(x.ty()) { Wide(split(x)) } else { Narrow(x) }).collect()
    }
}

fn map<'b>(function: Function, of: &[Value<'b>], from: DType, to: DType) -> Option<Value<'b>> {
    let each = |word: &dyn Fn(usize) -> Tensor<'b>| [word(0), word(1)];
    let less = |a, b| is_less(a, b, from.is_signed());
    Some(Wide(match (function, of) {
        (Convert, &[x]) => return Some(convert(x, from, to)),
        (Compare(direction), &[Wide(a), Wide(b)]) => {
            return Some(Narrow(match direction {
                Direction::Eq => a[0].eq(b[0]) & a[1].eq(b[1]),
                Direction::Ne => a[0].ne(b[0]) | a[1].ne(b[1]),
                Direction::Lt => less(a, b),
                Direction::Gt => less(b, a),
                Direction::Le => !less(b, a),
                Direction::Ge => !less(a, b),
            }));
        }
        (Select, &[Narrow(flag), Wide(a), Wide(b)]) => each(&|i| flag.select(a[i], b[i])),
        (Min, &[Wide(a), Wide(b)]) => each(&|i| less(a, b).select(a[i], b[i])),
        (Max, &[Wide(a), Wide(b)]) => each(&|i| less(a, b).select(b[i], a[i])),
        (Not, &[Wide(x)]) => x.map(|word| !word),
        (And, &[Wide(a), Wide(b)]) => each(&|i| a[i] & b[i]),
        (Or, &[Wide(a), Wide(b)]) => each(&|i| a[i] | b[i]),
        (Xor, &[Wide(a), Wide(b)]) => each(&|i| a[i] ^ b[i]),
        (Add, &[Wide(a), Wide(b)]) => [a[0] + b[0], a[1] + b[1] + (a[0] + b[0]).lt(b[0]).cast(U32)],
        (Sub, &[Wide(a), Wide(b)]) => [a[0] - b[0], a[1] - b[1] - a[0].lt(b[0]).cast(U32)],
        (Neg, &[Wide(x)]) => negated_where(x[0].builder().scalar(1, Bool), x),
        (Abs, &[Wide(x)]) => negated_where(x[1].bitcast(I32).lt(0), x),
        (Shl | Shr | Sar, &[Wide(x), Wide([distance, high])]) if high.known() == Some(0.0) => {
            shifted(function, x, distance.known()? as u32)?
        }
        _ => return None,
    }))
}

fn iota<'b>(builder: Builder<'b>, shape: &[Dim], axis: usize) -> Words<'b> {
    const ROW_BITS: u32 = 24;
    let Some(size) = shape[axis].known().filter(|&size| size > 1 << 32) else {
        return [builder.iota(shape, axis, U32), builder.full(0, shape, U32)];
    };
    // A word cannot count that far, so the axis is cut into rows that two words count.
    let grid = [size.div_ceil(1 << ROW_BITS), 1 << ROW_BITS];
    let [row, column] = [0, 1].map(|axis| builder.iota(&grid, axis, U32));
    [row << ROW_BITS | column, row >> (32 - ROW_BITS)]
        .map(|word| word.flatten().slice(0, 0..size).broadcast_in_dim(shape, &[axis]))
}

fn split(x: Tensor) -> Words {
    [x.bitcast(U64) & u32::MAX, x.bitcast(U64) >> 32].map(|word| word.cast(U32))
}

fn is_less<'b>(a: Words<'b>, b: Words<'b>, is_signed: bool) -> Tensor<'b> {
    let [a_high, b_high] =
        [a[1], b[1]].map(|high| if is_signed { high.bitcast(I32) } else { high });
    a_high.eq(b_high).select(a[0].lt(b[0]), a_high.lt(b_high))
}

fn shifted(function: Function, [low, high]: Words, distance: u32) -> Option<Words> {
    let zero = low.full_like(0);
    Some(match (function, distance) {
        (_, 0) => [low, high],
        (Sar, _) => {
            let sign = (high.bitcast(I32) >> 31).bitcast(U32);
            shifted(Shr, [low ^ sign, high ^ sign], distance)?.map(|word| word ^ sign)
        }
        (Shl, 1..32) => [low << distance, high << distance | low >> (32 - distance)],
        (Shl, 32..64) => [zero, low << (distance - 32)],
        (_, 1..32) => [low >> distance | high << (32 - distance), high >> distance],
        (_, 32..64) => [high >> (distance - 32), zero],
        _ => return None,
    })
}

fn convert(x: Value, from: DType, to: DType) -> Value {
    match x {
        Wide(words) if to.is_integer() && to.bits() == 64 => Wide(words),
        Wide([low, high]) if to == Bool => Narrow((low | high).ne(0)),
        Wide([low, _]) if to.is_signed() => Narrow(low.bitcast(I32).cast(to)),
        Wide([low, high]) if to.is_integer() || high.known() == Some(0.0) => Narrow(low.cast(to)),
        Narrow(x) if from.is_signed() => {
            Wide([x.cast(I32), x.cast(I32) >> 31].map(|word| word.bitcast(U32)))
        }
        Narrow(x) if !from.is_float() => Wide([x.cast(U32), x.cast(U32).full_like(0)]),
        Wide(words) if from.is_signed() => {
            let is_negative = words[1].bitcast(I32).lt(0);
            let magnitude = to_float(negated_where(is_negative, words), to);
            Narrow(is_negative.select(-magnitude, magnitude))
        }
        Wide(words) => Narrow(to_float(words, to)),
        Narrow(x) => {
            // Truncating first also keeps a product that `x` may be from fusing, unrounded, into the
            // subtraction.
            let whole = x.cast(from.widened()).abs().floor();
            let high = (whole * WORD.recip()).floor();
            let words = [(whole - high * WORD).cast(U32), high.cast(U32)];
            Wide(if to.is_signed() { negated_where(x.lt(0), words) } else { words })
        }
    }
}

fn negated_where<'b>(flag: Tensor<'b>, [low, high]: Words<'b>) -> Words<'b> {
    [flag.select(0 - low, low), flag.select(!high + low.eq(0).cast(U32), high)]
}

/// An unsigned number as a float, rounded once.
fn to_float([low, high]: Words, dtype: DType) -> Tensor {
    if dtype == DType::F64 {
        return high.cast(dtype) * WORD + low.cast(dtype);
    }
    // The leading 32 bits decide the result, if the last of them also says whether any others follow.
    let zeros = high.leading_zeros().min(31);
    let leading = high << zeros | low >> 1 >> (31 - zeros) | (low << zeros).ne(0).cast(U32);
    let scale = ((127 + 32 - zeros) << 23).bitcast(F32);
    high.eq(0).select(low.cast(F32), leading.cast(F32) * scale).cast(dtype)
}

fn bitcast(x: Value, to: DType) -> Option<Value> {
    match (x, to.bits()) {
        (Wide(words), 64) if to.is_integer() => Some(Wide(words)),
        (Narrow(x), 64) if x.dtype() == DType::F64 => Some(Wide(unstacked(x.bitcast(U32)))),
        (Wide(words), 32 | 64) => Some(Narrow(stacked(words).bitcast(to))),
        (Narrow(x), 64) if x.dtype().bits() == 32 => Some(Wide(unstacked(x.bitcast(U32)))),
        _ => None,
    }
}

fn in_words(x: Tensor) -> Value {
    if is_wide(x.ty()) { Wide(unstacked(x.bitcast(U32))) } else { Narrow(x) }
}

/// The words along a last axis, as a bitcast has them.
fn stacked(words: Words) -> Tensor {
    words[0].builder().stack(&words, words[0].rank())
}

fn unstacked(x: Tensor) -> Words {
    [0, 1].map(|word| x.at(x.rank() - 1, word))
}

/// An index as `I32`. One that does not fit stays out of range, on the same side.
fn saturated([low, high]: Words, is_signed: bool) -> Tensor {
    if !is_signed {
        return high.eq(0).select(low.min(i32::MAX), i32::MAX).bitcast(I32);
    }
    let (low, high) = (low.bitcast(I32), high.bitcast(I32));
    high.eq(low >> 31).select(low, (high >> 31) ^ i32::MAX)
}

fn is_wide(ty: &TensorType) -> bool {
    matches!(ty.dtype(), U64 | DType::I64)
}

fn word_type(ty: &TensorType) -> TensorType {
    ty.with_dtype(U32)
}

fn flattened<'b>(values: &[Value<'b>]) -> Vec<Tensor<'b>> {
    let words = |value: &Value<'b>| match *value {
        Narrow(x) => vec![x],
        Wide(words) => words.into(),
    };
    values.iter().flat_map(words).collect()
}

fn flattened_types(types: &[TensorType]) -> Vec<TensorType> {
    let words =
        |ty: &TensorType| if is_wide(ty) { vec![word_type(ty); 2] } else { vec![ty.clone()] };
    types.iter().flat_map(words).collect()
}

/// The inverse of [`flattened`].
fn grouped<'b>(words: &[Tensor<'b>], types: &[TensorType]) -> Vec<Value<'b>> {
    let mut words = words.iter().copied();
    let mut next = || words.next().expect("each type has its words");
    let value = |ty| if is_wide(ty) { Wide([next(), next()]) } else { Narrow(next()) };
    types.iter().map(value).collect()
}

/// [`grouped`] for a comparator, whose arguments alternate between its two sides.
fn paired<'b>(words: &[Tensor<'b>], types: &[TensorType]) -> Vec<Value<'b>> {
    let types: Vec<_> = types.iter().step_by(2).cloned().collect();
    let side = |side| grouped(&Vec::from_iter(words[side..].iter().step_by(2).copied()), &types);
    side(0).into_iter().zip(side(1)).flat_map(<[_; 2]>::from).collect()
}
