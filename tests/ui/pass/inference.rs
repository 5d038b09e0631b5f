#![deny(warnings)]

use einfold::{Element, Error, einsum};
use ndarray::{Array2, ArrayBase, ArrayViewD, Data, Ix2, array};

fn gram<T: Element, S: Data<Elem = T>>(a: &ArrayBase<S, Ix2>) -> Result<Array2<T>, Error> {
    einsum!("ij,kj->ik", a, a)
}

fn any<T: Element>(views: &[ArrayViewD<'_, T>]) -> Result<usize, Error> {
    Ok(einfold::einsum::<T>("ij->i", &views)?.len())
}

fn trace<const N: usize>(a: &[[f32; N]; N]) -> f32 {
    einsum!("ii", a)
}

// The expansion's generic parameters do not clash with the caller's names.
type K = f64;
einsum!(struct S = "ij,j->i");

fn square<N: Element>(a: &Array2<N>) -> Result<Array2<N>, Error> {
    einsum!("ij,jk->ik", a, a)
}

fn scaled<T: Element>(a: &Array2<T>, factor: T) -> Result<Array2<T>, Error> {
    einsum!("ij,->ij", a, factor)
}

fn main() -> Result<(), Error> {
    // A literal takes the other operand's type.
    let narrow: f32 = einsum!("i,i", array![2.0_f32], array![3.0])?;
    assert_eq!(narrow + einsum!("i,i", [2.0], [3.0_f32]) + trace(&[[1.0]]), 13.0);
    assert_eq!(einsum!("ij->i", [[1, 2]])[0], 3);
    assert_eq!(any(&[gram(&array![[1.0], [2.0]])?.into_dyn().view()])?, 2);
    assert_eq!(einsum!("i,->i", array![1.0_f32], 2.0).unwrap(), array![2.0]);
    assert_eq!(einfold::Einsum::<S>::new().eval((scaled(&square::<K>(&array![[2.0]])?, 3.0)?, [1.0]))?, array![12.0]);
    assert_eq!(einsum!("...i->i...", [[[[[[[[[1.0]]]]]]]]])?.ndim(), 9);
    Ok(())
}
