use einfold::{Einsum, einsum};

einsum!(struct Product = "ij,jk->il");

fn main() {
    let _ = Einsum::<Product>::new();
}
