use einfold::einsum;

fn main() {
    let _ = einsum!("ij->j", [[1.0; 3]; 2]; j = 4);
}
