use einfold::einsum;

fn main() {
    let _ = einsum!("ij->"; i = 2.5);
}
