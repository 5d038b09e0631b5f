use einfold::einsum;

fn main() {
    let _ = einsum!("ij->ji->ij");
}
