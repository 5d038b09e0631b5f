use einfold::einsum;

fn main() {
    let _ = einsum!("ij,jk->ik"; i = 9000000000000000, j = 9000000000000000, k = 9000000000000000).products();
}
