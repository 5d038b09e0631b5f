use einfold::einsum;

const DIM: usize = 3;

fn main() {
    let _ = einsum!("i->", [1.0; 4]; i = DIM);
}
