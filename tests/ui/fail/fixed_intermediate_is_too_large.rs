use einfold::einsum;

fn main() {
    let e = [[1.0; 30]; 30];
    let _ = einsum!("ab,ac,ad,bc,bd,cd->", e, e, e, e, e, e; a = 30, b = 30, c = 30, d = 30);
}
