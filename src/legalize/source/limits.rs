//! Refuses text that would exhaust MLIR's stack or the memory, in one pass before MLIR sees it.

use super::scan::{self, Token};
use crate::{
    Error, LegalizeOptions,
    legalize::fault::{Fault, Position},
};
use std::collections::HashMap;

const MAX_BYTES: usize = LegalizeOptions::MAX_BYTES;
const MAX_DEPTH: usize = LegalizeOptions::MAX_DEPTH;
/// MLIR parses each operator of an affine expression one level deeper.
const MAX_AFFINE_TOKENS: usize = 10_000;

pub fn check_size(bytes: usize) -> Result<(), Fault> {
    let message = || format!("the module is larger than the limit of {} GiB", MAX_BYTES >> 30);
    if bytes <= MAX_BYTES { Ok(()) } else { Err(Error::limit(message()).into()) }
}

/// What an alias stands for, with the aliases in it written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    bytes: usize,
}

/// `#name = ...` or `!name = ...`, as far as it has been read.
struct Definition<'t> {
    name: &'t str,
    extent: Extent,
    /// The offset of the first token after the `=`.
    start: Option<usize>,
}

#[derive(Default)]
struct Meter<'t> {
    open: Vec<u8>,
    aliases: HashMap<&'t str, Extent>,
    defining: Option<Definition<'t>>,
    /// The bytes that aliases add to the ops.
    expansion: usize,
    /// The depth at which an affine map began, and its tokens so far.
    affine: Option<(usize, usize)>,
}

pub fn check(text: &str) -> Result<(), Fault> {
    check_size(text.len())?;
    let mut meter = Meter::default();
    let mut tokens = scan::tokens(text).peekable();
    while let Some((at, token)) = tokens.next() {
        if meter.open.is_empty() {
            let is_definition = matches!(token, Token::Word(word) if word.starts_with(['#', '!']))
                && tokens.next_if(|(_, next)| *next == Token::Other(b'=')).is_some();
            let starts_line = text[..at].trim_end_matches([' ', '\t']).ends_with('\n');
            if is_definition || starts_line {
                meter.end_definition(text, at);
            }
            if let (true, Token::Word(name)) = (is_definition, token) {
                meter.defining = Some(Definition { name, extent: Extent::default(), start: None });
                continue;
            }
        }
        meter.take(at, token).map_err(|message| {
            let position = Position::after(&text.as_bytes()[..at]);
            Fault::new(Some(position), Error::limit(message))
        })?;
    }
    Ok(())
}

impl<'t> Meter<'t> {
    fn end_definition(&mut self, text: &str, at: usize) {
        let Some(Definition { name, mut extent, start: Some(start) }) =
            self.defining.take_if(|definition| definition.start.is_some())
        else {
            return;
        };
        // A location is printed as an alias again, however often it is used.
        let is_location = text[start..].starts_with("loc(");
        extent.bytes = if is_location { 0 } else { extent.bytes.saturating_add(at - start) };
        extent.depth -= usize::from(is_location && extent.depth > 0);
        self.aliases.insert(name, extent);
    }

    fn take(&mut self, at: usize, token: Token<'t>) -> Result<(), String> {
        let mut used = Extent::default();
        match token {
            Token::Open(bracket) => self.open.push(bracket),
            // `>` is also a comparison, and `<` is one if another bracket closes first.
            Token::Close(b'<') => drop(self.open.pop_if(|bracket| *bracket == b'<')),
            Token::Close(_) => while self.open.pop() == Some(b'<') {},
            Token::Word("affine_map" | "affine_set") => {
                self.affine = Some((self.open.len() + 1, 0))
            }
            Token::Word(word) if word.starts_with(['#', '!']) => {
                used = self.aliases.get(word).copied().unwrap_or_default();
            }
            _ => {}
        }
        let depth = self.open.len() + used.depth;
        match &mut self.defining {
            Some(Definition { extent, start, .. }) => {
                start.get_or_insert(at);
                extent.depth = extent.depth.max(depth);
                extent.bytes = extent.bytes.saturating_add(used.bytes);
            }
            None => self.expansion = self.expansion.saturating_add(used.bytes),
        }
        self.affine =
            (self.affine.filter(|&(depth, count)| count == 0 || self.open.len() >= depth))
                .map(|(depth, count)| (depth, count + 1));

        if depth > MAX_DEPTH {
            Err(format!("the module nests deeper than the limit of {MAX_DEPTH} levels"))
        } else if self.expansion > MAX_BYTES {
            Err(format!("the module's aliases expand past the limit of {} GiB", MAX_BYTES >> 30))
        } else if self.affine.is_some_and(|(_, count)| count > MAX_AFFINE_TOKENS) {
            Err(format!("an affine map is longer than the limit of {MAX_AFFINE_TOKENS} tokens"))
        } else {
            Ok(())
        }
    }
}
