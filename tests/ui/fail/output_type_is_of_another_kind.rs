use einfold::einsum;

fn main() {
    let _ = einsum!("i->").mixed::<i32, f64>();
}
