use einfold::einsum;

const N: usize = 2;

fn main() {
    let x = [1.0; N];
    let _ = einsum!("i,i,i,i,i,i->", x, x, x, x, x, x; i = N);
}
