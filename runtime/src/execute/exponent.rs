//! Taking a power of two out of a tensor, which rounds nothing, so that a long product neither overflows nor vanishes.

use einfold_cpu::{Beta, Scalar, Update};

/// The exponent of a tensor of zeros, which loses to that of any other term of a sum. No true exponent comes near it,
/// and one for each tensor of the largest network can be added.
pub(super) const OF_ZERO: i64 = -1 << 40;

/// Integers have no exponent.
pub(crate) fn is_carried_for(scalar: Scalar) -> bool {
    !matches!(scalar, Scalar::I32 | Scalar::I64)
}

/// An exponent as a caller is told it.
pub(super) fn stated(exponent: i64) -> i64 {
    if exponent < OF_ZERO / 2 { 0 } else { exponent }
}

/// Zero if it is too small, and infinite if it is too large.
fn power_of_two(exponent: i64) -> f64 {
    match exponent {
        ..-1074 => 0.0,
        -1074..-1022 => f64::from_bits(1 << (exponent + 1074)),
        -1022..1024 => f64::from_bits(((exponent + 1023) as u64) << 52),
        1024.. => f64::INFINITY,
    }
}

/// `value * 2^exponent`, where the factor may be out of range although the product is not.
pub(crate) fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    // This takes any finite number to infinity or to zero.
    let exponent = exponent.clamp(-2100, 2100);
    value * power_of_two(exponent / 3) * power_of_two(exponent / 3) * power_of_two(exponent - exponent / 3 * 2)
}

/// The exponent of a positive number. All subnormal ones count as just below the least normal one.
pub(super) fn of(value: f64) -> i64 {
    (value.to_bits() >> 52) as i64 - 1023
}

/// Divides a tensor by the power of two that brings its largest finite part between 1 and 2, and returns the exponent.
///
/// # Safety
/// So many bytes at `start` are initialised floats or complex numbers of this type, and nothing else uses them.
pub(super) unsafe fn take(scalar: Scalar, start: *mut u8, bytes: usize) -> i64 {
    macro_rules! take {
        ($real:ty) => {{
            // SAFETY: passed on to the caller.
            let parts = unsafe { std::slice::from_raw_parts_mut(start.cast::<$real>(), bytes / size_of::<$real>()) };
            // Side by side, so that the compiler can use vectors.
            let mut largest = [0.0; 16];
            let mut see = |parts: &[$real]| {
                for (largest, part) in largest.iter_mut().zip(parts) {
                    let size = if part.abs() < <$real>::INFINITY { part.abs() } else { 0.0 };
                    *largest = if size > *largest { size } else { *largest };
                }
            };
            let (rows, rest) = parts.as_chunks::<16>();
            rows.iter().for_each(|row| see(row));
            see(rest);
            let largest = f64::from(largest.into_iter().fold(0.0, <$real>::max));
            // The factor for a subnormal number might not be finite.
            let exponent = of(largest).max(i64::from(<$real>::MIN_EXP) - 1);
            if largest == 0.0 {
                return if parts.iter().all(|&part| part == 0.0) { OF_ZERO } else { 0 };
            } else if exponent != 0 {
                let factor = power_of_two(-exponent) as $real;
                parts.iter_mut().for_each(|part| *part *= factor);
            }
            exponent
        }};
    }
    if scalar.part().unwrap_or(scalar) == Scalar::F32 { take!(f32) } else { take!(f64) }
}

/// Calls `run` with an update whose `alpha` and `beta` are these powers of two, in a float or complex type.
pub(super) fn with_update<R>(scalar: Scalar, exponents: [i64; 2], run: impl FnOnce(&Update) -> R) -> R {
    // A real type reads only the first part.
    let doubles = exponents.map(|exponent| [power_of_two(exponent), 0.0]);
    let singles = doubles.map(|parts| parts.map(|part| part as f32));
    let single = scalar.part().unwrap_or(scalar) == Scalar::F32;
    let [alpha, beta] = [0, 1].map(|it| {
        (exponents[it] != 0).then(|| if single { singles[it].as_ptr().cast() } else { doubles[it].as_ptr().cast() })
    });
    run(&Update::new(alpha, beta.map_or(Beta::One, Beta::By)))
}
