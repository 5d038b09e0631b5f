use einfold::einsum;

fn main() {
    let _ = einsum!("ij,jk->ik", [[1.0; 3]; 2], [1.0; 4]);
}
