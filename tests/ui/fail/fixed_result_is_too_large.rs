use einfold::einsum;

fn main() {
    let _ = einsum!("i->i", [1.0_f64; 8193]);
}
