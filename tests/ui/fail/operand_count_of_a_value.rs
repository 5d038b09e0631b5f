use einfold::einsum;

fn main() {
    let a = ndarray::Array2::<f64>::ones((2, 2));
    let _ = einsum!("ij,jk,kl->il").eval((&a, &a));
}
