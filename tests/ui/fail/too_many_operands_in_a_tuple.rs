use einfold::einsum;

fn main() {
    let x = [1.0; 2];
    let _ = einsum("i", (x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x));
}
