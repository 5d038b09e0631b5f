use einfold::einsum;

fn main() {
    let _ = einsum!("i,j->ij", [1.0; 100], [1.0; 100]);
}
