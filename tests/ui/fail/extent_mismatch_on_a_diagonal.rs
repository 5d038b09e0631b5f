use einfold::einsum;

fn main() {
    let _ = einsum!("ii->", [[1.0; 3]; 2]);
}
