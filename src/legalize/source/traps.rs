//! Invalid attributes on which MLIR 22's parser crashes instead of reporting an error, and
//! characters that it reports without naming them.

use super::scan::{self, Token};
use crate::{
    Error,
    legalize::fault::{Fault, Position},
};

pub fn check(text: &str) -> Result<(), Fault> {
    use Token::{Close, Open, Word};
    let mut recent = [Token::Other(0); 3];
    let mut in_elements = false;
    for (at, token) in scan::tokens(text) {
        recent = [recent[1], recent[2], token];
        let problem = match recent {
            [_, Word("dense" | "sparse"), Open(b'<')] | [.., Close(b'<')] => {
                in_elements = token == Open(b'<');
                continue;
            }
            [Word("array"), Open(b'<'), Word("index")] => "a dense array cannot hold `index`",
            [_, Open(b'('), Word(word)] if in_elements && word.starts_with('"') => {
                "a complex number cannot hold a string"
            }
            [.., Token::Other(byte)] if !byte.is_ascii_graphic() => {
                let code = text[at..].chars().next().map_or(0, u32::from);
                &format!("the character U+{code:04X} can stand only in a string or a comment")
            }
            _ => continue,
        };
        let position = Position::after(&text.as_bytes()[..at]);
        return Err(Fault::new(Some(position), Error::input(problem)));
    }
    Ok(())
}
