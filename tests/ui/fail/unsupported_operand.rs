use einfold::einsum;

fn main() {
    let _ = einsum!("i,i->", [1.0; 2], String::new());
}
