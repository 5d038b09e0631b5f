use einfold::einsum;

fn main() {
    let _ = einsum!("...->...", [[[[[[[[[1.0]]]]]]]]]);
}
