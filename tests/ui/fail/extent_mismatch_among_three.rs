use einfold::einsum;

fn main() {
    let _ = einsum!("i,i,i->", [1.0; 3], vec![1.0; 3], [1.0; 4]);
}
