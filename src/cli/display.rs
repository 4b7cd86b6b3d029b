//! A result as text: nested rows as in NumPy, abridged when it is large.

use super::summary;
use randhlo::{Array, DType, Value};

/// The most elements that are shown in full.
const FULL: usize = 1000;
/// How many items an abridged axis keeps at each end.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 100;

pub fn result(name: &str, array: &Array) -> String {
    let ty = array.ty();
    let mut text = format!("{name}: {ty}\n");
    if ty.size() == 0 {
        return text + "  []\n";
    }
    let is_abridged = ty.size() > FULL;
    let mut rows = Rows { array, edges: edges(array.shape(), is_abridged), width: 0 };
    // The first pass finds the widest element, which the second pads the others to.
    rows.render(0, 0);
    text += &format!("  {}\n", rows.render(0, 0));
    // Complex numbers have no order, so no least, largest or histogram.
    if is_abridged && ty.dtype().complex_part().is_none() {
        text += &summary::summary(array);
    }
    text
}

/// How many items each axis shows from its start and from its end. The outer axes of a tensor of
/// high rank show only their first.
fn edges(shape: &[usize], is_abridged: bool) -> Vec<(usize, usize)> {
    let edge = |(axis, &size): (usize, &usize)| match shape.len() - axis {
        _ if !is_abridged => (size, 0),
        1 | 2 => (EDGE, EDGE),
        3 => (1, 1),
        _ => (1, 0),
    };
    shape.iter().enumerate().map(edge).collect()
}

struct Rows<'a> {
    array: &'a Array,
    edges: Vec<(usize, usize)>,
    width: usize,
}

impl Rows<'_> {
    /// The `index`-th slice, in row-major order, of the axes from `axis` on.
    fn render(&mut self, axis: usize, index: usize) -> String {
        let ty = self.array.ty();
        let Some(&size) = self.array.shape().get(axis) else {
            let text =
                self.array.get(index).map(|value| element(&value, ty.dtype())).unwrap_or_default();
            self.width = self.width.max(text.len());
            return format!("{text:>0$}", self.width);
        };
        let (head, tail) =
            Some(self.edges[axis]).filter(|(head, tail)| head + tail < size).unwrap_or((size, 0));
        let shown = (0..head).chain(size - tail..size);
        let mut items: Vec<_> =
            shown.map(|item| self.render(axis + 1, index * size + item)).collect();
        if head < size {
            items.insert(head, "...".into());
        }
        let fitting = (LINE_WIDTH / (self.width + 2)).max(2 * EDGE + 1);
        let per_line = if axis + 1 == ty.rank() { fitting } else { 1 };
        let lines: Vec<_> = items.chunks(per_line).map(|line| line.join(", ")).collect();
        format!("[{}]", lines.join(&format!(",\n{}", " ".repeat(axis + 3))))
    }
}

/// The shortest text that reads back as the same value.
fn element(value: &Value, dtype: DType) -> String {
    if let (Some([real, imaginary]), Some(part)) = (value.as_list(), dtype.complex_part()) {
        return format!("{}+{}j", element(real, part), element(imaginary, part)).replace("+-", "-");
    }
    let text = match (value, dtype) {
        (Value::Int(flag), DType::Bool) => (*flag != 0).to_string(),
        (Value::Float(float), DType::F16 | DType::BF16 | DType::F32) => {
            format!("{:?}", *float as f32)
        }
        _ => value.to_string(),
    };
    text.trim_end_matches(".0").to_owned()
}
