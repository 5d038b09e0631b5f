use einfold::einsum;

fn main() {
    let _ = einsum!("i,i->").mixed::<f32, f32>().eval((&[1.0_f32], &[1.0_f64]));
}
