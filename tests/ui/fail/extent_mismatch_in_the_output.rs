use einfold::einsum;

fn main() {
    let _ = einsum!("ij->j").eval_into((&[[1.0; 3]; 2],), &mut [0.0; 2]);
}
