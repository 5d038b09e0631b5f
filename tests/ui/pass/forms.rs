#![deny(warnings)]

use einfold::{Einsum, Error, einsum};
use ndarray::{Array1, Array2, ArrayD, array};

const PRODUCTS: u128 = einsum!("ab,bc,cd->ad"; a = 10, b = 100, c = 5, d = 50,).products();

einsum! {
    /// Attributes pass through.
    pub(crate) struct Apply = "ij,j->i"; j = 2
}

struct Layer {
    apply: Einsum<Apply>,
    any: Einsum,
}

// The expansion's own names do not capture these.
struct Equation([f64; 2]);
static SITE: [f64; 2] = [1.0, 1.0];

fn main() -> Result<(), Error> {
    assert_eq!(PRODUCTS, 7500);
    let a = array![[1.0, 2.0], [3.0, 4.0]];

    let c: Array2<f64> = einsum!("ij,jk->ik", a, &a.t(),)?;
    assert_eq!(c[[0, 0]], 5.0);
    assert_eq!(einsum!(r"[type fn], [fn]", a, if PRODUCTS > 0 { a.row(0) } else { a.row(1) }; type = 2, r#fn = 2)?, array![5.0, 11.0]);
    assert_eq!(einsum!("i,i", Equation([2.0, 3.0]).0, SITE), 5.0);
    assert_eq!(einsum!("i->", einsum!("ij->i", a)?)?, 10.0);

    let layer = Layer { apply: Einsum::default(), any: einsum!("ii").erase() };
    let (mut y, trace): (Array1<f64>, ArrayD<f64>) = (layer.apply.eval((&a, &SITE))?, layer.any.eval((&a,))?);
    layer.apply.strict().accumulate(1.0, (&a, &SITE), trace[[]], &mut y)?;
    layer.apply.mixed::<f32, f64>().eval_into((&a, &[1_i32, 0]), &mut [0.0_f32; 2])?;
    assert_eq!(y, array![18.0, 42.0]);
    Ok(())
}
