//! Sorting through one shared copy of the standard library's code.
//!
//! Each call of `slice::sort_by` compiles to a sort of its own, and a dozen of those take seconds to build.

/// An integer that sorts as the number does.
pub(crate) fn float_key(number: f64) -> u64 {
    let magnitude = number.abs().to_bits();
    if number < 0.0 { (1 << 63) - magnitude } else { (1 << 63) + magnitude }
}

/// A stable sort. It sorts pairs of a key and a position, which are of one type for all callers.
pub fn sort_by_key<T>(items: &mut [T], key: impl Fn(&T) -> u128) {
    items.sort_by_cached_key(key);
}

/// A stable sort by a number, from the smallest.
pub fn sort_by_float<T>(items: &mut [T], number: impl Fn(&T) -> f64) {
    sort_by_key(items, |item| float_key(number(item)).into());
}
