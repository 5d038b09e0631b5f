use einfold::einsum;

fn main() {
    let a = [[1.0; 2]; 2];
    einsum!("ij,jk->ik", a, a, a);
}
