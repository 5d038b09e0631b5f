use einfold::einsum;

fn main() {
    let _ = einsum!("ij,jk->ik"; i = 2, q = 8);
}
