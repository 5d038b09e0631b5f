use einfold::einsum;

fn main() {
    let _ = einsum!("i$,j->ij");
}
