//! From the bytes of a user's file to a module.

mod limits;
mod parse;
pub mod scan;
pub mod tools;
mod traps;

use super::{
    LegalizeOptions,
    fault::{Fault, Position},
    ir::{self, Node},
};
use crate::Error;
use scan::Token;
use std::borrow::Cow;
use tools::Job;

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

pub enum Source<'s> {
    /// Within the limits, and with no NUL.
    Text(Cow<'s, str>),
    Bytecode(&'s [u8]),
}

impl<'s> Source<'s> {
    pub fn decode(bytes: &'s [u8]) -> Result<Self, Fault> {
        limits::check_size(bytes.len())?;
        if bytes.starts_with(BYTECODE_MAGIC) {
            return Ok(Self::Bytecode(bytes));
        }
        // A byte order mark overrides UTF-8. Windows PowerShell's `>` writes UTF-16 with one.
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let strays = if is_damaged { &['\0', char::REPLACEMENT_CHARACTER][..] } else { &['\0'] };
        if let Some(at) = text.find(strays) {
            return Err(not_text(&text, at));
        }
        if scan::tokens(&text).next().is_none() {
            return Err(Error::input("it is empty; expected an MLIR module").into());
        }
        screen(&text)?;
        Ok(Self::Text(text))
    }

    pub fn has_locations(&self) -> bool {
        match self {
            Self::Text(text) => locations(text).next().is_some(),
            Self::Bytecode(_) => true,
        }
    }

    /// The text with spaces for its ops' locations, if it has any.
    pub fn without_locations(&self) -> Option<Source<'static>> {
        let Self::Text(text) = self else { return None };
        let mut spans = locations(text).peekable();
        spans.peek()?;
        let mut bare = text.as_bytes().to_vec();
        for span in spans {
            bare[span].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        Some(Source::Text(String::from_utf8(bare).ok()?.into()))
    }

    /// Runs `work` on the module, in a context of its own.
    pub fn with_module<T>(
        &self,
        options: &LegalizeOptions,
        work: impl Fn(Node) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let work = |module: Node| refuse_vhlo(module).and_then(|()| work(module));
        let generic = match self {
            Self::Bytecode(bytes) => tools::text(Job::ReadBytecode, bytes, options)?,
            Self::Text(text) => match parse::with_module(text, options.name(), work) {
                Ok(done) => return done,
                // It is in pretty form or it is wrong, and only StableHLO's parser can tell which.
                Err(ours) => tools::text(Job::ReadText, text.as_bytes(), options)
                    .map_err(|theirs| theirs.or_after(ours))?,
            },
        };
        screen(&generic)?;
        parse::with_module(&generic, options.name(), work)?
    }
}

/// Refuses text that MLIR could not safely parse.
pub fn screen(text: &str) -> Result<(), Fault> {
    limits::check(text).and_then(|()| traps::check(text))
}

/// The spans of each `loc(...)` that is not the value of an alias or an attribute.
fn locations(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut tokens = scan::tokens(if text.contains("loc") { text } else { "" }).peekable();
    let mut previous = None;
    std::iter::from_fn(move || {
        while let Some((start, token)) = tokens.next() {
            let is_value = previous.replace(token) == Some(Token::Other(b'='));
            if token == Token::Word("loc")
                && tokens.next_if(|(_, next)| *next == Token::Open(b'(')).is_some()
                && let Some(end) = scan::closing(&mut tokens)
                && !is_value
            {
                return Some(start..end + 1);
            }
        }
        None
    })
}

/// We would see no placeholder in VHLO, and StableHLO's tools misread the floats in its text.
fn refuse_vhlo(module: Node) -> Result<(), Fault> {
    let message = "this is a portable artifact printed as VHLO text; give the artifact itself";
    match ir::children(module).into_iter().any(|op| ir::name(op).starts_with("vhlo.")) {
        true => Err(Error::input(message).into()),
        false => Ok(()),
    }
}

fn not_text(text: &str, at: usize) -> Fault {
    let stray = if text[at..].starts_with('\0') { "the byte 0x00" } else { "an invalid byte" };
    let message = format!(
        "this is neither MLIR bytecode nor text in UTF-8 or UTF-16: it has {stray}; unpack an \
         archive first, and from jax.export save `exported.mlir_module_serialized`"
    );
    Fault::new(Some(Position::after(&text.as_bytes()[..at])), Error::input(message))
}
