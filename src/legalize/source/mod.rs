//! From the bytes of a user's file to a module.

mod limits;
mod parse;
pub mod scan;
mod tools;
mod traps;

use super::{
    LegalizeOptions,
    fault::{Fault, Position},
    ir::Node,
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
        let text = match bytes {
            _ if bytes.starts_with(BYTECODE_MAGIC) => return Ok(Self::Bytecode(bytes)),
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?.into(),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?.into(),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest)?.into(),
        };
        Self::text(text)
    }

    fn text(text: Cow<'s, str>) -> Result<Self, Fault> {
        if let Some(at) = text.find('\0') {
            return Err(not_text(text.as_bytes(), at));
        }
        refuse_other_languages(&text)?;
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
        let (bytes, job) = match self {
            Self::Bytecode(bytes) => (*bytes, Job::ReadBytecode),
            Self::Text(text) => match parse::with_module(text, options.name(), &work) {
                Ok(done) => return done,
                Err(fault) if parse::needs_dialect(&fault) => (text.as_bytes(), Job::ReadPretty),
                Err(fault) => return Err(fault),
            },
        };
        let generic = tools::run(job, bytes, options)?;
        refuse_other_languages(&generic)?;
        screen(&generic)?;
        parse::with_module(&generic, options.name(), &work)?
    }
}

/// Refuses text that MLIR could not safely parse.
pub fn screen(text: &str) -> Result<(), Fault> {
    limits::check(text).and_then(|()| traps::check(text))
}

/// The same module in StableHLO's pretty form.
pub fn pretty(
    text: &str,
    with_locations: bool,
    options: &LegalizeOptions,
) -> Result<String, Fault> {
    tools::run(Job::Print { with_locations }, text.as_bytes(), options)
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

fn refuse_other_languages(text: &str) -> Result<(), Error> {
    // We would see no placeholder in VHLO, and StableHLO's tools misread the floats in its text.
    let is_vhlo = |(_, token)| matches!(token, Token::Word(word) if word.trim_matches('"').starts_with("vhlo.func_v"));
    Err(Error::input(match scan::tokens(text).next() {
        None => "it is empty; expected an MLIR module",
        Some((_, Token::Word("HloModule"))) => "this is XLA's HLO, not MLIR; export StableHLO",
        _ if text.contains("vhlo.func_v") && scan::tokens(text).any(is_vhlo) => {
            "this is a portable artifact printed as VHLO text; give the artifact itself"
        }
        _ => return Ok(()),
    }))
}

fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| not_text(bytes, error.valid_up_to()))
}

/// Windows PowerShell's `>` writes this.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>();
    let text = text.ok().filter(|_| rest.is_empty());
    text.ok_or_else(|| Error::input("it starts like UTF-16 text, but is not valid UTF-16"))
}

fn not_text(bytes: &[u8], at: usize) -> Fault {
    let kind = match bytes {
        [0x1f, 0x8b, ..] => "this is a gzip file; unpack it first",
        [b'P', b'K', 3, 4, ..] => "this is a zip archive; unpack it first",
        _ if bytes.windows(4).any(|window| window == BYTECODE_MAGIC) => {
            "this file is not MLIR, but has MLIR bytecode inside; if it is from jax.export, save \
             `exported.mlir_module_serialized` instead"
        }
        _ => {
            let message = format!(
                "this is neither MLIR bytecode nor UTF-8 text: it has the byte {:#04x}",
                bytes[at]
            );
            return Fault::new(Some(Position::after(&bytes[..at])), Error::input(message));
        }
    };
    Error::input(kind).into()
}
