//! Rounding, infinities, NaN, and repeatability.

use einfold::{Context, einsum};
use ndarray::{Array1, Array2, ArrayD, ArrayView, IxDyn, ShapeBuilder, array};
use num_complex::{Complex64, c64};

use crate::reference::{plain_loop, views, whole, whole_complex, with_threads};

#[test]
fn long_sums_stay_accurate_in_every_layout() {
    const N: usize = 1 << 23;
    let (tenths, ones) = (vec![0.1_f32; 2 * N], vec![1.0_f32; 2 * N]);
    let matrix = |data, rows, columns, by_columns| {
        ArrayView::from_shape(IxDyn(&[rows, columns]).set_f(by_columns), data).unwrap()
    };
    let vector = |data| ArrayView::from_shape(IxDyn(&[N]), data).unwrap();
    for by_columns in [false, true] {
        let (wide, tall) = (matrix(&tenths[..], 2, N, by_columns), matrix(&ones[..], N, 2, by_columns));
        let cases = [
            ("i,i->", vec![vector(&tenths[..]), vector(&ones[..])]),
            ("ij->i", vec![wide.view()]),
            ("ij,j->i", vec![wide.view(), vector(&ones[..])]),
            ("ij,ji->i", vec![wide.view(), tall.view()]),
            ("ij,jk->ik", vec![wide.view(), tall.view()]),
        ];
        for (equation, x) in cases {
            for threads in [1, 2] {
                let sums = with_threads(threads, || einsum(equation, &x).unwrap());
                assert!(sums.iter().all(|sum| (sum / (0.1 * N as f32) - 1.0).abs() < 1e-5), "{equation}: {sums}");
            }
        }
    }
}

#[test]
fn a_sum_of_a_quarter_billion_tenths_is_accurate() {
    let tenths = Array1::from_elem(1 << 14, 0.1_f32);
    let sum = einsum!("ij->", tenths.broadcast((1 << 14, 1 << 14)).unwrap()).unwrap();
    assert!((sum / 26_843_546.0 - 1.0).abs() < 1e-5, "{sum}");
}

#[test]
fn long_sums_of_fixed_size_stay_accurate() {
    let (tenths, columns) = ([0.1_f32; 16_000], [[0.1_f32; 2]; 8000]);
    assert!((einsum!("i->", tenths) / 1600.0 - 1.0).abs() < 5e-6);
    assert!(einsum!("ij->j", columns).iter().all(|sum| (sum / 800.0 - 1.0).abs() < 5e-6));
}

#[test]
fn nan_and_infinity_reach_exactly_the_outputs_whose_terms_hold_them() {
    let cases: [(&str, &[&[usize]]); 6] = [
        ("ij,jk->ik", &[&[7, 13], &[13, 11]]),
        ("ij,kj->ik", &[&[3, 37], &[2, 37]]),
        ("bij,bj->bi", &[&[41, 3, 3], &[41, 3]]),
        ("ijb,jkb->ikb", &[&[3, 2, 19], &[2, 3, 19]]),
        ("ij->j", &[&[9, 13]]),
        ("ij->i", &[&[9, 13]]),
    ];
    for ((equation, shapes), special) in cases.into_iter().flat_map(|case| [(case, f64::NAN), (case, f64::INFINITY)]) {
        for operand in 0..shapes.len() {
            let mut x = crate::reference::operands(shapes);
            *x[operand].last_mut().unwrap() = special;
            let (found, expected) = (einsum(equation, &x).unwrap(), plain_loop(equation, &views(&x)));
            assert!(found.iter().zip(&expected).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())), "{equation}");
        }
    }
}

#[test]
fn an_infinite_real_part_does_not_spoil_the_imaginary_one() {
    let x = array![[c64(f64::INFINITY, 1.0), c64(2, 3)], [c64(4, 5), c64(6, 7)]];
    let mut sums = array![c64(f64::INFINITY, 1.0), c64(1, 1)];
    einsum!("ij->j").accumulate(Complex64::ONE, (&x,), Complex64::ONE, &mut sums).unwrap();
    assert_eq!(sums, array![c64(f64::INFINITY, 7.0), c64(9, 11)]);
    assert_eq!(einsum!("ij->ji", x).unwrap(), x.t());
}

#[test]
fn a_beta_of_zero_overwrites_and_an_empty_sum_only_scales() {
    let mut out = array![f64::NAN, f64::INFINITY];
    einsum!("ij->i").accumulate(2.0, (Array2::ones((2, 3)),), 0.0, &mut out).unwrap();
    assert_eq!(out, array![6.0, 6.0]);
    einsum!("ij->i").accumulate(f64::INFINITY, (Array2::ones((2, 0)),), 0.5, &mut out).unwrap();
    assert_eq!(out, array![3.0, 3.0]);
}

#[test]
fn the_same_call_gives_the_same_bits() {
    let x = whole(&[6, 300_000], 1).mapv(|it| (it + 0.37).sin() as f32);
    with_threads(3, || {
        let gram = einsum!("ik,jk->ij");
        assert!(gram.explain((&x, &x)).unwrap().contains("3 threads"));
        let first = gram.eval((&x, &x)).unwrap();
        (0..20).for_each(|_| assert_eq!(gram.eval((&x, &x)).unwrap(), first));
        let alone = Context::with_threads(1);
        assert!(!gram.in_context(&alone).explain((&x, &x)).unwrap().contains("threads"));
    });
}

#[test]
fn real_times_complex_matches_the_promoted_product() {
    for (equation, shapes) in
        [("ij,jk->ik", [&[9, 14][..], &[14, 21]]), ("ij,kj->ki", [&[5, 40], &[3, 40]]), ("bi,b->ib", [&[33, 3], &[33]])]
    {
        let plan = einfold::Plan::new(&equation.parse().unwrap(), &shapes).unwrap();
        let call = plan.call().mixed::<Complex64, Complex64>();
        let (real, complex) = (whole(shapes[0], 0).mapv(|it| it as f32), whole_complex(shapes[1], 1));
        let promoted: ArrayD<Complex64> = real.mapv(|it| f64::from(it).into());
        let expected = plain_loop(equation, &[promoted.view(), complex.view()]);

        let mut out = call.eval((&real, &complex)).unwrap();
        assert_eq!(out, expected);
        assert_eq!(call.eval((&real, einfold::conj(&complex))).unwrap(), expected.mapv(|z| z.conj()));
        call.accumulate(c64(2, 0), (&real, &complex), c64(3, 0), &mut out).unwrap();
        call.accumulate(c64(0, 1), (&real, &complex), c64(1, 0), &mut out).unwrap();
        assert_eq!(out, expected.mapv(|z| z * c64(5, 1)));
    }
}

#[test]
fn only_the_result_of_a_mixed_call_is_rounded() {
    // 2²⁴ + 1 is not an f32, but after the second step the result is.
    let (x, difference) = (array![[16_777_216.0_f32, 1.0], [16_777_216.0, 0.0]], array![1.0_f32, -1.0]);
    let found = einsum!("ij,i->").mixed::<f32, f64>().eval((&x, &difference));
    assert_eq!(found, Ok(1.0));
}

#[test]
fn sums_over_overlapping_and_crossing_axes_stay_accurate() {
    let tenths = vec![0.1_f32; 1 << 22];
    let windows = einfold::view_strided(&tenths, [90; 4], &[1; 4]).unwrap();
    assert!((einsum!("ijkl->", windows).unwrap() / (0.1 * 90_f32.powi(4)) - 1.0).abs() < 1e-5);
    let square = einfold::view(&tenths, [2048, 2048]).unwrap();
    assert!((einsum!("ij,ji->", square, square).unwrap() / (0.01 * 2048.0 * 2048.0) - 1.0).abs() < 1e-5);
}
