use einfold::einsum;

fn main() {
    let _ = einsum!("i->", ndarray::Array1::<u8>::ones(2));
}
