//! Damage that keeps most of a text's structure, so that much of it gets past the parser.

use std::cell::Cell;
use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// Those that are valid in most places come twice.
const NUMBERS: &str = "0 1 2 3 4 64 65536 4294967296 \
    0 1 2 3 4 -1 -0.0 0.5 64 65536 4294967296 9007199254740993 9223372036854775807 \
    18446744073709551615 18446744073709551616 9221120237041090560 5e-324 1e-300 1e-160 1e-30 1e30 1e99 1e160 1e308 \
    -1e308 1e999 inf NaN null true";
const CHARACTERS: &str = "[]{}()\"\\|#=,.-<>x \n\r\t\u{1b}\u{a0}\u{301}\u{feff}é";

#[derive(Clone, Debug)]
enum Edit {
    /// So many numbers in a row become this.
    Numbers(usize, &'static str),
    /// A word becomes another of the text.
    Word(Index),
    /// A piece between two separators stands so many times.
    Pieces(char, usize),
    /// A line moves before another.
    Move(Index),
    Insert(char),
    Cut,
}

/// Gives `check` so many damaged copies of the `texts`. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` draw more and others.
///
/// `check` says whether a copy was taken. Some must be, or nothing past the parser would be tested.
pub(super) fn fuzz(cases: u32, texts: &[String], check: impl Fn(&str) -> bool) {
    let (numbers, characters): (Vec<_>, Vec<_>) = (NUMBERS.split(' ').collect(), CHARACTERS.chars().collect());
    let edit = prop_oneof![
        10 => (select(&[1, 1, 1, 2, 7]), select(numbers)).prop_map(|(count, number)| Edit::Numbers(count, number)),
        3 => any::<Index>().prop_map(Edit::Word),
        4 => (select(&['\n', '\n', ',', ' ']), select(&[0, 0, 2, 40])).prop_map(|(end, times)| Edit::Pieces(end, times)),
        1 => any::<Index>().prop_map(Edit::Move),
        2 => select(characters).prop_map(Edit::Insert),
        1 => Just(Edit::Cut),
    ];
    let edits = select(&[1, 1, 1, 2, 3])
        .prop_flat_map(move |count| prop::collection::vec((edit.clone(), any::<Index>()), count));
    let damaged = (select(texts.to_vec()), edits).prop_map(|(text, edits)| edits.into_iter().fold(text, apply));
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let (mut runner, taken) = (TestRunner::new(contextualize_config(config)), Cell::new(0));
    assert!(texts.iter().all(|it| check(it)), "a text is refused even undamaged");
    let outcome = runner.run(&damaged, |text| {
        taken.set(taken.get() + u32::from(check(&text)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(taken.get() >= runner.config().cases / 20, "only {} were taken", taken.get());
}

/// Where the words are. A number is one word, and so is each extent of `2x3`.
fn words(text: &str) -> Vec<Range<usize>> {
    let words =
        text.split(|it: char| it == 'x' || !it.is_alphanumeric() && !"._-".contains(it)).filter(|it| !it.is_empty());
    words.map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word.len())).map(|(at, n)| at..at + n).collect()
}

fn apply(mut text: String, (edit, place): (Edit, Index)) -> String {
    let (words, at) = (words(&text), text.floor_char_boundary(place.index(text.len() + 1)));
    match edit {
        _ if words.is_empty() => {}
        Edit::Numbers(count, number) => {
            let numbers: Vec<_> = words.into_iter().filter(|it| text[it.clone()].parse::<f64>().is_ok()).collect();
            let chosen = numbers.iter().skip(place.index(numbers.len().max(1))).take(count);
            chosen.rev().for_each(|it| text.replace_range(it.clone(), number));
        }
        Edit::Word(other) => text.replace_range(place.get(&words).clone(), &text.clone()[other.get(&words).clone()]),
        Edit::Pieces(end, times) => {
            let pieces: Vec<_> = text.split_inclusive(end).collect();
            let at = place.index(pieces.len());
            text = [&pieces[..at], &vec![pieces[at]; times], &pieces[at + 1..]].concat().concat();
        }
        Edit::Move(other) => {
            let mut lines: Vec<_> = text.split('\n').collect();
            let line = lines.remove(place.index(lines.len()));
            lines.insert(other.index(lines.len() + 1), line);
            text = lines.join("\n");
        }
        Edit::Insert(character) => text.insert(at, character),
        Edit::Cut => text.truncate(at),
    }
    text
}
