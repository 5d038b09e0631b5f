//! Reading a section's rows. A program's first look-up waits for it, so it allocates nothing for a row.

use super::text::{Fault, content, read_name, short};
use crate::solution::Row;

/// Gives each row to `take`.
pub(super) fn read_rows(body: &str, take: &mut dyn FnMut(Row<'_>)) -> Result<(), Fault> {
    let (mut sizes, mut rank, mut rest) = (Vec::new(), None, body);
    while !rest.is_empty() {
        let (start, mut used) = (body.len() - rest.len(), 0);
        sizes.clear();
        while let Some((size, length)) = plain_size(&rest.as_bytes()[used..]) {
            sizes.push(size);
            used += length;
        }
        let line;
        (line, rest) = cut(&rest[used..], b'\n').unwrap_or((&rest[used..], ""));
        let line = content(line);
        if !(line.is_empty() && sizes.is_empty()) {
            finish_row(&mut sizes, line, &mut rank, take).map_err(|problem| (start, problem))?;
        }
    }
    Ok(())
}

/// The rest of a row, whose first sizes have been read.
fn finish_row(
    sizes: &mut Vec<usize>,
    line: &str,
    rank: &mut Option<usize>,
    take: &mut dyn FnMut(Row<'_>),
) -> Result<(), String> {
    let cells = cut(line, b'|').and_then(|(first, rest)| Some((first, cut(rest, b'|')?)));
    let Some((more, (seconds, solution))) = cells.filter(|(_, (_, last))| cut(last, b'|').is_none()) else {
        return Err("a row is `sizes | seconds | solution`".into());
    };
    let (solution, seconds) = (read_name(solution)?, seconds.trim());
    let seconds =
        seconds.parse().map_err(|_| format!("{:?} is not a number of seconds, like 1.2e-5", short(seconds)))?;
    for size in more.split_whitespace() {
        sizes.push(size.parse().map_err(|_| format!("{:?} is not a size, like 1024", short(size)))?);
    }
    let row = Row { sizes, solution: &solution, seconds };
    row.fault(*rank.get_or_insert(sizes.len())).map_or(Ok(()), |fault| Err(format!("the row {fault}")))?;
    take(row);
    Ok(())
}

/// `split_once` for an ASCII byte that is near, where setting up a searcher costs more than the search.
pub(super) fn cut(text: &str, byte: u8) -> Option<(&str, &str)> {
    text.bytes().position(|it| it == byte).map(|at| (&text[..at], &text[at + 1..]))
}

/// Digits and a space, as a number and their length. The first eight digits take a few operations on one word.
#[inline]
fn plain_size(text: &[u8]) -> Option<(usize, usize)> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let word = u64::from_le_bytes(*text.first_chunk()?) ^ (ONES * u64::from(b'0'));
    let mut digits = ((word | word.wrapping_add(6 * ONES)) & (0xf0 * ONES)).trailing_zeros() as usize / 8;
    let word = word.checked_shl(64 - 8 * digits as u32)?;
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let mut size = (fours as u32 * 10_000 + (fours >> 32) as u32) as usize;
    while *text.get(digits)? != b' ' {
        size = size.checked_mul(10)?.checked_add(char::from(text[digits]).to_digit(10)? as usize)?;
        digits += 1;
    }
    Some((size, digits + 1))
}
