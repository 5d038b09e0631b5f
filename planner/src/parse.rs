//! numpy's notation, with Unicode letters and with words in brackets.

use std::str::FromStr;

use crate::equation::Builder;
use crate::{Equation, EquationError};

impl FromStr for Equation {
    type Err = EquationError;

    fn from_str(text: &str) -> Result<Self, EquationError> {
        let mut builder = Builder::default();
        let mut bracket = None;
        let mut start = 0;
        while let Some(token) = next_token(&text[start..], bracket.is_some()) {
            let span = start..start + token.len();
            start = span.end;
            match (token, bracket) {
                ("[", None) => bracket = Some(span.start),
                ("]", Some(_)) => bracket = None,
                _ => take(&mut builder, token, bracket.is_some()).map_err(|error| error.at(text, span))?,
            }
        }
        if let Some(open) = bracket {
            return Err(EquationError::new("`[` is never closed", "end the words with `]`").at(text, open..open + 1));
        }
        builder.finish()
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn next_token(rest: &str, in_brackets: bool) -> Option<&str> {
    let first = rest.chars().next()?;
    let length = match first {
        '.' if rest.starts_with("...") => 3,
        '.' if rest.starts_with("..") => 2,
        '-' if rest.starts_with("->") => 2,
        _ if in_brackets && is_word_character(first) => rest.find(|c| !is_word_character(c)).unwrap_or(rest.len()),
        _ => first.len_utf8(),
    };
    Some(&rest[..length])
}

fn take<'a>(builder: &mut Builder<'a>, token: &'a str, in_brackets: bool) -> Result<(), EquationError> {
    let is_label = if in_brackets { is_word_character } else { char::is_alphabetic };
    let refuse = |cause: &str, help: &str| Err(EquationError::new(cause, help));
    match token {
        _ if token.starts_with(is_label) => builder.label(token.into()),
        _ if token.starts_with(char::is_whitespace) => Ok(()),
        "..." => builder.ellipsis(),
        "," | "->" | "[" if in_brackets => refuse(
            &format!("`{token}` is inside brackets"),
            "part a term's words with spaces and close them with `]`, as in `[row inner], [inner column]`",
        ),
        "," => builder.next_operand(),
        "->" if builder.in_output() => refuse("the equation has a second `->`", "an equation has one output"),
        "->" => {
            builder.begin_output();
            Ok(())
        }
        "]" => refuse("`]` closes no bracket", "open the words with `[`"),
        "." | ".." => refuse("a dot is not part of `...`", "write an ellipsis as three dots with no space"),
        "-" | ">" => refuse(&format!("`{token}` is not part of `->`"), "write the arrow as `->` with no space"),
        _ => refuse(
            &format!("`{}` is not a label", token.escape_debug()),
            "a label is one letter, or inside brackets a word of letters, digits and `_`, as in `[batch x1]`",
        ),
    }
}
