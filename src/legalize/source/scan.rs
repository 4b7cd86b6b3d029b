//! Splits MLIR text into strings, words and brackets. This is no parser: it serves to measure
//! text before MLIR sees it, and to find what the C API does not show.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'t> {
    Open(u8),
    /// Holds the bracket that it closes.
    Close(u8),
    /// A name with its sigil, a number or a string, quotes included.
    Word(&'t str),
    Other(u8),
}

/// Each token with its offset. White space and comments are left out.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, Token<'_>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (at, &text.as_bytes()[at..]);
            let (length, token) = match *rest {
                [] => return None,
                [b' ' | b'\t' | b'\r' | b'\n', ..] => (1, None),
                [b'/', b'/', ..] => (run(rest, |byte| !matches!(byte, b'\n' | b'\r')), None),
                [b'-', b'>', ..] => (2, Some(Token::Other(b'-'))),
                [byte @ (b'(' | b'[' | b'{' | b'<'), ..] => (1, Some(Token::Open(byte))),
                [b')', ..] => (1, Some(Token::Close(b'('))),
                [b']', ..] => (1, Some(Token::Close(b'['))),
                [b'}', ..] => (1, Some(Token::Close(b'{'))),
                [b'>', ..] => (1, Some(Token::Close(b'<'))),
                [byte, ..] => match word_length(rest) {
                    0 => (text.ceil_char_boundary(start + 1) - start, Some(Token::Other(byte))),
                    length => (length, Some(Token::Word(&text[start..start + length]))),
                },
            };
            at += length;
            if let Some(token) = token {
                return Some((start, token));
            }
        }
    })
}

/// Skips to the end of the bracket that was just opened, and returns the closer's offset.
pub fn closing<'t>(tokens: &mut impl Iterator<Item = (usize, Token<'t>)>) -> Option<usize> {
    let mut depth = 1usize;
    let is_last = |(_, token): &(usize, Token)| {
        match token {
            Token::Open(_) => depth += 1,
            Token::Close(_) => depth -= 1,
            _ => {}
        }
        depth == 0
    };
    Some(tokens.find(is_last)?.0)
}

fn run(bytes: &[u8], accepts: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !accepts(byte)).unwrap_or(bytes.len())
}

fn word_length(bytes: &[u8]) -> usize {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.');
    match bytes {
        [b'"', ..] => string_length(bytes),
        [b'@', b'"', ..] => 1 + string_length(&bytes[1..]),
        [b'#' | b'!', rest @ ..] => 1 + run(rest, |byte| is_letter(byte) || byte == b'-'),
        [b'@' | b'%' | b'^', rest @ ..] => 1 + run(rest, is_letter),
        _ => run(bytes, is_letter),
    }
}

fn string_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    bytes.len()
}
