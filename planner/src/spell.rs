//! Writing an equation out, and pointing at its parts.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::{Equation, Term};

impl Equation {
    /// A term as it is written: letters side by side, or words in brackets.
    pub fn spell(&self, term: &Term) -> String {
        self.pieces(term).into_iter().map(|(text, _)| text).collect()
    }

    /// The equation, and under it carets at the labels that `marked` picks by term and axis. The output is the last
    /// term, and brackets, spaces and dots have no axis.
    #[doc(hidden)]
    pub fn underline(&self, marked: impl Fn(usize, Option<usize>) -> bool) -> String {
        let mut carets = String::new();
        for (index, term) in self.inputs.iter().chain([&self.output]).enumerate() {
            carets += ["", " ", "  "][usize::from(index > 0) + usize::from(index == self.inputs.len())];
            for (text, axis) in self.pieces(term) {
                carets += &if marked(index, axis) { "^" } else { " " }.repeat(text.width());
            }
        }
        format!("{self}\n{carets}").trim_end().into()
    }

    /// A term's text, in pieces, with the axis that each names.
    fn pieces(&self, term: &Term) -> Vec<(String, Option<usize>)> {
        let name = |(axis, &label)| (self.name(label).into_owned(), Some(axis));
        let mut words: Vec<_> = term.labels.iter().enumerate().map(name).collect();
        let letters = words.iter().all(|(word, _)| word.chars().count() == 1 && word.starts_with(char::is_alphabetic));
        if let Some(position) = term.ellipsis {
            words.insert(position, ("...".into(), None));
        }
        if letters {
            return words;
        }
        let mut pieces: Vec<_> = words.into_iter().flat_map(|word| [(" ".into(), None), word]).collect();
        pieces[0].0 = "[".into();
        pieces.push(("]".into(), None));
        pieces
    }
}

impl fmt::Display for Equation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|term| self.spell(term)).collect();
        write!(f, "{}->{}", inputs.join(","), self.spell(&self.output))
    }
}
