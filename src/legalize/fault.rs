//! An error with the place that it comes from.

use super::{
    ir::{self, Node},
    symbols,
};
use crate::{Error, ErrorKind};
use melior::ir::{Location, operation::OperationLike};

/// What MLIR and its tools call a source that has no name.
const NAMELESS: [&str; 3] = ["", "-", "<stdin>"];

#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// `None` for the source itself.
    file: Option<String>,
    line: usize,
    column: usize,
}

impl Position {
    pub fn new(file: &str, line: usize, column: usize) -> Self {
        Self { file: (!NAMELESS.contains(&file)).then(|| file.to_owned()), line, column }
    }

    /// The place of the byte after `before`.
    pub fn after(before: &[u8]) -> Self {
        let lines = || before.split(|&byte| byte == b'\n');
        Self::new("", lines().count(), lines().next_back().map_or(0, <[u8]>::len) + 1)
    }

    /// The innermost place in a file that `location` names.
    pub fn of(location: Location) -> Option<Self> {
        // Locations share their parts, so a full search can take exponential time.
        const STEPS: usize = 4096;
        let mut waiting = vec![location];
        for _ in 0..STEPS {
            let next = waiting.pop()?;
            if next.is_file_line_col_range() && next.file_line_col_range_start_line() > 0 {
                let file = ir::identifier(next.file_line_col_range_filename());
                let line = next.file_line_col_range_start_line();
                return Some(Self::new(&file, line, next.file_line_col_range_start_column()));
            } else if next.is_name() {
                waiting.push(next.name_child_location());
            } else if next.is_call_site() {
                waiting.extend([next.call_site_caller(), next.call_site_callee()]);
            } else if next.is_fused() {
                let parts = 0..next.fused_num_locations().min(16);
                waiting.extend(parts.rev().map(|index| next.fused_location(index)));
            }
        }
        None
    }

    fn show(&self, source: Option<&str>) -> String {
        let file = self.file.as_deref().or(source).unwrap_or("-");
        format!("{}:{}:{}", file.replace(char::is_control, "?"), self.line, self.column)
    }
}

#[derive(Debug)]
pub struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    error: Error,
    position: Option<Position>,
    /// The op's own location, once `position` is its place in the file.
    origin: Option<Position>,
    /// For an op with no position.
    function: Option<String>,
}

impl Fault {
    pub fn new(position: Option<Position>, error: Error) -> Self {
        Self(Box::new(Details { error, position, origin: None, function: None }))
    }

    pub fn at(op: Node, error: Error) -> Self {
        let mut fault = Self::new(Position::of(op.location()), error);
        fault.0.function =
            ir::ancestors(op).find(|&op| ir::is_function(op)).and_then(symbols::name);
        fault
    }

    pub fn unsupported(op: Node, message: impl Into<String>) -> Self {
        Self::at(op, Error::unsupported(message))
    }

    pub fn has_position(&self) -> bool {
        self.0.position.is_some()
    }

    pub fn says(&self, words: &str) -> bool {
        self.0.error.to_string().contains(words)
    }

    /// Itself; or, if it says only that a tool is missing, `earlier` and then itself.
    pub fn or_after(mut self, earlier: Self) -> Self {
        if self.0.error.kind() == ErrorKind::Unsupported {
            let message = format!("{}; {}", earlier.0.error, self.0.error);
            self = Self::new(earlier.0.position, Error::unsupported(message));
        }
        self
    }

    /// Adds the place in the file, from the same fault in a source without locations.
    pub fn seen_at(mut self, in_file: Self) -> Self {
        if in_file.0.error == self.0.error && in_file.has_position() {
            self.0.origin = std::mem::replace(&mut self.0.position, in_file.0.position);
        }
        self
    }

    /// For bytecode, where a position can only be the op's own location.
    pub fn in_file_without_lines(mut self) -> Self {
        self.0.origin = self.0.position.take().filter(|position| position.file.is_some());
        self
    }

    /// The error as `file:line:column: message`. `source` is the name of the file.
    pub fn into_error(self, source: Option<&str>) -> Error {
        let Details { mut error, position, origin, function } = *self.0;
        let [place, origin] = [position, origin].map(|it| it.map(|position| position.show(source)));
        if let Some(origin) = origin.filter(|origin| Some(origin) != place.as_ref()) {
            error = Error::new(error.kind(), format!("{error} (from {origin})"));
        }
        let places = match place {
            Some(place) => [Some(place), None],
            None => [function.map(|name| format!("in @{name}")), source.map(str::to_owned)],
        };
        places.into_iter().flatten().fold(error, Error::within)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(None, error)
    }
}
