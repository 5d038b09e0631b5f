//! The macro by way of a crate that re-exports it under another name.

use einfold_caller::{Apply, Einsum, PRODUCTS, Tile, contract, size, trace_of_cube};

#[test]
fn a_renamed_and_reexported_macro_works() {
    assert_eq!(contract!("ij->ji", [[1, 2]]), [[1], [2]]);
    assert_eq!(Einsum::<Apply>::new().eval(([[1, 2]], [3, 4])), [11]);
    assert_eq!(Tile::space(4).unwrap().points().unwrap().map(|tile| size(&tile)).collect::<Vec<_>>(), [2, 4, 4]);
    assert_eq!(PRODUCTS, 500_250_000);
    assert_eq!(trace_of_cube(&tensors::ndarray::array![[1, 1], [0, 2]]), Ok(9));
}
