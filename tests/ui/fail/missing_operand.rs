use einfold::einsum;

fn main() {
    let a = [[1.0; 2]; 2];
    let c = einsum!("ij,jk,kl->il", a, a);
    println!("{}", c[0][0]);
}
