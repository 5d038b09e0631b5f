use einfold::einsum;

fn main() {
    let _ = einsum!("i,i,i,i,i,i,i,i,i,i,i,i,i,i,i,i,i->i");
}
