use einfold::einsum;

fn main() {
    let _ = einsum!("ij->i,j");
}
