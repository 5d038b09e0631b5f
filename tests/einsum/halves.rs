//! f16 and bf16: computed in f32, and rounded once.

use einfold::half::{bf16, f16};
use einfold::{Context, Error, einsum};
use ndarray::{Array1, Array2, ShapeBuilder, array};

use crate::reference::{plain_loop, whole};

#[test]
fn f16_is_not_added_as_raw_bits() {
    let (ones, identity) = (array![f16::ONE, f16::ONE], array![[f16::ONE, f16::ZERO], [f16::ZERO, f16::ONE]]);
    assert_eq!(einsum!("i,ji->", ones, identity), Ok(f16::from_f32(2.0)));
}

#[test]
fn a_sum_of_halves_does_not_stall() -> Result<(), Error> {
    for by_columns in [false, true] {
        let ones = Array2::from_elem((3000, 115).set_f(by_columns), f16::ONE);
        assert_eq!(einsum!("ij->j", ones)?, Array1::from_elem(115, f16::from_f32(3000.0)));
    }
    let ones = Array2::from_elem((4096, 20), bf16::ONE);
    assert_eq!(einsum!("ki,kj->ij", ones, ones)?, Array2::from_elem((20, 20), bf16::from_f32(4096.0)));
    assert_eq!(einsum!("i->", [f16::ONE; 4096]), f16::from_f32(4096.0));
    Ok(())
}

#[test]
fn three_storage_types_compute_in_f32_and_round_once() -> Result<(), Error> {
    let [a, b, c] = [[33, 200], [200, 40], [40, 50]].map(|shape| whole(&shape, 3).mapv(|it| 5.0 * it + 9.0));
    let first = plain_loop("ab,bc->ac", &[a.view(), b.view()]);
    let expected = plain_loop("ac,cd->ad", &[first.view(), c.view()]).mapv(|it| f16::from_f32(it as f32 / 1024.0));
    let (a, b, c) = (a.mapv(f16::from_f64), b.mapv(bf16::from_f64), c.mapv(|it| it as f32 / 1024.0));
    assert_eq!(einsum!("ab,bc,cd->ad").mixed::<f16, f32>().eval((&a, &b, &c))?.into_dyn(), expected);
    Ok(())
}

#[test]
fn an_intermediate_may_pass_the_largest_f16() {
    let (large, small) = (f16::from_f32(1024.0), f16::from_f32(1.0 / 1024.0));
    assert_eq!(
        einsum!("i,i,j->j", vec![large; 4], vec![large; 4], vec![small; 8]),
        Ok(Array1::from_elem(8, f16::from_f32(4096.0)))
    );
}

#[test]
fn rounding_from_f64_happens_once() -> Result<(), Error> {
    // Just above a tie. By way of the nearest f32 it would be on the tie, and go down to even.
    let above_tie = |bits: i32| 1.0 + 0.5_f64.powi(bits) + 0.5_f64.powi(40);
    let copy = einsum!("i->i");
    assert_eq!(
        copy.mixed::<f16, f64>().eval((vec![above_tie(11); 20],))?,
        Array1::from_elem(20, f16::from_bits(0x3c01))
    );
    assert_eq!(
        copy.mixed::<bf16, f64>().eval((vec![-above_tie(8); 20],))?,
        Array1::from_elem(20, bf16::from_bits(0xbf81))
    );
    assert_eq!(copy.mixed::<f16, f64>().eval(([above_tie(11)],)), [f16::from_bits(0x3c01)]);
    Ok(())
}

#[test]
fn every_half_converts_as_the_half_crate_has_it() -> Result<(), Error> {
    let same = |x: f32, y: f32| x.to_bits() == y.to_bits() || (x.is_nan() && y.is_nan());
    let copy = einsum!("i->i");
    let (halves, brains): (Vec<_>, Vec<_>) =
        (0..=u16::MAX).map(|bits| (f16::from_bits(bits), bf16::from_bits(bits))).unzip();
    assert!(copy.mixed::<f32, f32>().eval((&halves,))?.iter().zip(&halves).all(|(&x, y)| same(x, y.to_f32())));
    assert!(copy.mixed::<f32, f32>().eval((&brains,))?.iter().zip(&brains).all(|(&x, y)| same(x, y.to_f32())));

    let endings = [0, 1, 0x0fff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001, 0xffff];
    let floats: Vec<_> = (0..1 << 16).flat_map(|high| endings.map(|low| f32::from_bits(high << 16 | low))).collect();
    assert!(
        copy.mixed::<f16, f32>()
            .eval((&floats,))?
            .iter()
            .zip(&floats)
            .all(|(x, &y)| same(x.to_f32(), f16::from_f32(y).to_f32()))
    );
    assert!(
        copy.mixed::<bf16, f32>()
            .eval((&floats,))?
            .iter()
            .zip(&floats)
            .all(|(x, &y)| same(x.to_f32(), bf16::from_f32(y).to_f32()))
    );
    Ok(())
}

#[test]
fn weights_are_never_widened_whole() -> Result<(), Error> {
    let (weights, x, context) =
        (Array2::from_elem((2000, 2000), bf16::ONE), Array1::from_elem(2000, 0.5_f32), Context::new());
    let y = einsum!("ij,j->i").mixed::<f32, f32>().in_context(&context).eval((&weights, &x))?;
    assert_eq!(y, Array1::from_elem(2000, 1000.0));
    assert!(context.scratch_bytes() < weights.len() / 2, "{context:?}");
    Ok(())
}
