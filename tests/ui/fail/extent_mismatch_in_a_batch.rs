use einfold::einsum;

fn main() {
    let _ = einsum!("ni,i->n", vec![[1.0; 3]; 2], [1.0; 4]);
}
