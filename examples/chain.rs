//! One call site, two sets of shapes, and the cheapest order of products for each.

use einfold::{Error, einsum};
use ndarray::Array2;

fn main() -> Result<(), Error> {
    let chain = einsum!("ab,bc,cd->ad");
    for extents in [[10, 100, 5, 50], [50, 5, 100, 10]] {
        let matrix = |k: usize| Array2::from_shape_fn((extents[k], extents[k + 1]), |(i, j)| ((i + j + k) % 5) as f64);
        let (a, b, c) = (matrix(0), matrix(1), matrix(2));

        let d = chain.eval((&a, &b, &c))?;

        assert_eq!(d, a.dot(&b).dot(&c));
        println!("{:?} × {:?} × {:?}", a.shape(), b.shape(), c.shape());
        println!("{}\n", chain.explain((&a, &b, &c))?);
    }
    Ok(())
}
