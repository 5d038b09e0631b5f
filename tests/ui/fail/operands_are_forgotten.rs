use einfold::einsum;

#[deny(unused_must_use)]
fn main() {
    einsum!("ij->ji");
}
