//! One test for each kind of fault that has been reported against another einsum, sum or matrix product.
//!
//! An output that overlaps an input does not compile: see `ui/fail/output_overlaps_an_operand.rs`.

use einfold::{Equation, Plan, einsum};
use ndarray::{Array, Array1, Array2, Array3, Array4, ArrayD, ShapeBuilder, arr0, array, s};

use crate::reference::{operands, plain_loop, views};

/// `spelled` is the same equation as the plain loop needs it.
fn agrees(equation: &str, spelled: &str, shapes: &[&[usize]]) {
    let x = operands(shapes);
    assert_eq!(einsum(equation, &x).unwrap(), plain_loop(spelled, &views(&x)));
}

macro_rules! equations {
    ($($name:ident: $equation:literal $(as $spelled:literal)?, $([$($extent:expr),*])*;)*) => {$(
        #[test]
        fn $name() {
            agrees($equation, [$($spelled,)? $equation][0], &[$(&[$($extent),*]),*]);
        }
    )*};
}

equations! {
    a_private_label_is_summed_beside_a_product: "obk,ijk->ioj", [3, 5, 8] [2, 4, 8];
    a_batch_broadcasts_beside_an_empty_ellipsis: "t...i,ti->t..." as "ti,ti->t", [7, 3] [1, 3];
    ellipses_may_differ_in_rank: "i...k,k...j->i...j" as "ixk,kj->ixj", [4, 2, 3] [3, 5];
    a_space_is_not_a_label: "...ji,...jk ->...ik" as "xyji,xyjk->xyik", [4, 6, 9, 3] [4, 6, 9, 3];
    an_empty_output_is_planned: "abc,a,b->c", [1, 1, 0] [1] [1];
    an_empty_sum_is_zero: "jnbf,menf->jbme", [2, 0, 3, 4] [2, 3, 0, 4];
    one_operand_is_summed_and_permuted: "ijk->ki", [3, 4, 5];
    a_later_operand_sums_labels_of_its_own: "abc,cd,def->abd", [2, 3, 4] [4, 5] [5, 4, 3];
    a_leading_diagonal_keeps_its_labels: "iij->ij", [3, 3, 5];
    two_traces_keep_their_labels: "bbcdc->d", [2, 2, 3, 4, 3];
    two_traces_of_unit_extent_keep_their_labels: "bbcdc->d", [1, 1, 2, 1, 2];
    the_batch_extent_may_come_from_the_second_operand: "...ij,...jk->...ik" as "xij,xjk->xik", [1, 3, 4] [6, 4, 5];
    summed_axes_in_another_order_are_not_fused: "ab,ba->", [4, 5] [5, 4];
    eight_operands_pass_through_a_large_intermediate:
        "gfl,egh,efj,mjk,cdn,bck,bdi,oih" as "gfl,egh,efj,mjk,cdn,bck,bdi,oih->lmno",
        [3, 2, 2] [2, 3, 2] [2, 2, 2] [2, 2, 2] [2, 2, 2] [2, 2, 2] [2, 2, 2] [2, 2, 2];
}

#[test]
fn a_mismatch_blames_the_right_label() {
    let error = einsum("aabcb,abc", operands(&[&[3, 3, 4, 5, 6], &[3, 4, 5]])).unwrap_err();
    assert_eq!(error.to_string(), "label `b` has extents 4 and 6 within operand 0");
}

#[test]
fn a_strided_output_leaves_its_gaps_alone() {
    let (narrow, wide) = (Array2::<f32>::ones((2, 2)), Array2::<f64>::ones((2, 2)));
    let (product, mut both) = (einsum!("ij,jk->ik"), [Array3::<f64>::zeros((2, 2, 2)), Array3::zeros((2, 2, 2))]);
    for _ in 0..2 {
        product.eval_into((&wide, &wide), &mut both[0].slice_mut(s![.., .., 0])).unwrap();
        product.mixed::<f64, f64>().eval_into((&narrow, &narrow), &mut both[1].slice_mut(s![.., .., 0])).unwrap();
        both.iter().for_each(|out| assert_eq!(out, array![[[2.0, 0.0], [2.0, 0.0]], [[2.0, 0.0], [2.0, 0.0]]]));
    }
}

#[test]
fn an_output_of_rank_zero_is_written() {
    let mut out = arr0(f64::NAN);
    einsum!("i,i->").eval_into((array![1.0, 2.0], array![3.0, 4.0]), &mut out).unwrap();
    assert_eq!(out, arr0(11.0));
}

#[test]
fn an_empty_sum_overwrites_a_stale_output() {
    let (a, b, mut out) =
        (Array4::<f64>::zeros((2, 0, 6, 8)), Array4::zeros((2, 6, 0, 8)), Array4::from_elem((2, 6, 2, 6), f64::NAN));
    einsum!("jnbf,menf->jbme").eval_into((&a, &b), &mut out).unwrap();
    assert_eq!(out, Array4::<f64>::zeros((2, 6, 2, 6)));
}

#[test]
fn negative_strides_are_followed() {
    let (x, y) = (Array::range(0.0, 8.0, 1.0), array![1.0, 2.0, 3.0]);
    assert_eq!(einsum!("i,i->", x.slice(s![..;-1]), x.slice(s![..;-1])), Ok(140.0));
    assert_eq!(einsum!("ij,j->i", array![[2.0, 3.0], [0.0, 0.0]], y.slice(s![1..;-1])), Ok(array![12.0, 0.0]));
}

#[test]
fn zero_strides_are_followed() {
    let (row, ones) = (array![1.0, 2.0], Array1::<f64>::ones(100));
    let product = einsum!("ij,jk->ik", row.broadcast((2, 2)).unwrap(), array![[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(product, Ok(array![[7.0, 10.0], [7.0, 10.0]]));
    let flat = ndarray::ArrayView::from_shape((1, 100).strides((0, 1)), ones.as_slice().unwrap()).unwrap();
    assert_eq!(einsum!("mn,ln->ml", flat, Array2::ones((4, 100))), Ok(Array2::from_elem((1, 4), 100.0)));
}

fn outer_product_of_transposes(n: usize) {
    let [a, b] = [1, 2].map(|k| Array2::from_shape_fn((n, n), |(i, j)| (k * i * n + j) as i32 % 30_011));
    let out = einsum!("ab,cd->acbd", a.t(), b.t()).unwrap();
    let every = |start| (start..n).step_by(n / 8 - 1).chain([n - 1]);
    for (i, j, k, l) in every(0)
        .flat_map(|i| every(1).flat_map(move |j| every(2).flat_map(move |k| every(3).map(move |l| (i, j, k, l)))))
    {
        assert_eq!(out[[i, k, j, l]], a[[j, i]] * b[[l, k]]);
    }
}

#[test]
fn transposed_views_are_right() {
    outer_product_of_transposes(48);
}

#[test]
#[ignore = "needs 17 GB"]
fn transposed_views_are_right_at_four_billion_outputs() {
    outer_product_of_transposes(256);
}

#[test]
fn an_f32_sum_does_not_stall() {
    let ones = ndarray::Array::from_vec(vec![1.0_f32; 40_000_000]).into_shape_with_order((20_000_000, 2)).unwrap();
    assert_eq!(einsum!("ij->j", ones), Ok(array![2e7, 2e7]));
}

#[test]
fn integers_wrap_on_every_route() {
    let (term, expected) = (50_000_i32, 50_000_i32.wrapping_mul(50_000).wrapping_mul(1000));
    let (array, fixed) = (Array2::from_elem((1000, 1), term), [[term]; 1000]);
    assert_eq!(einsum!("ij,ij->j", array, array), Ok(array![expected]));
    assert_eq!(einsum!("ij,ij->j", fixed, fixed), [expected]);
    assert_eq!(einsum!("ij,ij->j").mixed::<i64, i64>().eval((&array, &array)), Ok(array![2_500_000_000_000]));
    assert_eq!(einsum!("i,i->", vec![i64::MAX; 9], vec![-3; 9]), Ok(i64::MAX.wrapping_mul(-27)));
}

#[test]
fn the_result_type_does_not_depend_on_the_order() {
    let (wide, narrow) = (array![0_i64, 1, 2], array![0_i32, 1]);
    assert_eq!(einsum!("i,i,j").mixed::<i64, i64>().eval((&wide, &wide, &narrow)), Ok(array![0_i64, 5]));
    assert_eq!(einsum!("i,j,i").mixed::<i64, i64>().eval((&wide, &narrow, &wide)), Ok(array![0_i64, 5]));
    assert_eq!(einsum!("j,i,i").mixed::<i64, i64>().eval((&narrow, &wide, &wide)), Ok(array![0_i64, 5]));
}

#[test]
fn long_chains_have_enough_labels() {
    for n in [40, 100, 5000] {
        let equation = Equation::from_labels(&(0..n).map(|t| [t, t + 1]).collect::<Vec<_>>(), &[0, n]).unwrap();
        let result = Plan::new(&equation, &vec![[2, 2]; n]).unwrap().eval(vec![[[1.0, 1.0], [0.0, 1.0]]; n]);
        assert_eq!(result, Ok(array![[1.0, n as f64], [0.0, 1.0]].into_dyn()));
    }
}

#[test]
fn the_planner_finds_the_paths_that_others_missed() {
    let eight = einsum!(
        "gfl,egh,efj,mjk,cdn,bck,bdi,oih->lmno";
        b = 6, c = 6, d = 6, e = 6, f = 6, g = 6, h = 4, i = 4, j = 4, k = 4, l = 4, m = 4, n = 4, o = 4
    );
    assert_eq!(eight.products(), 17_664);
    let batch = einsum!("bgk,bkd,bk->bgd").plan(&[vec![64, 8, 4096], vec![64, 4096, 128], vec![64, 4096]]).unwrap();
    assert_eq!((batch.products(), batch.path()[0]), (Some(270_532_608), [0, 2]));
    assert_eq!(
        einsum!("iP,sP,PQ,jQ,tQ,ti,sj->"; i = 300, j = 300, s = 50, t = 50, P = 2000, Q = 2000).products(),
        464_015_000
    );
    assert_eq!(einsum!("xyf,xtf,ytpf,fr->tpr"; x = 35, y = 37, f = 59, t = 51, p = 51, r = 27).products(), 13_718_031);
    assert_eq!(einsum!("a,c,d,db,ab,cb,ac,cd,ad,b->dbc"; a = 2, b = 2, c = 2, d = 2).products(), 64);
}

#[test]
fn rank_sixty_four_works() {
    let mut shape = [1; 64];
    (shape[0], shape[30], shape[63]) = (2, 3, 4);
    let (labels, x): (Vec<usize>, ArrayD<f64>) = ((0..64).collect(), crate::reference::whole(&shape, 0));
    let reversed = Equation::from_labels(&[&labels], &labels.iter().rev().copied().collect::<Vec<_>>()).unwrap();
    assert_eq!(Plan::new(&reversed, &[shape]).unwrap().eval([&x]).unwrap(), x.t());
}

#[test]
fn many_operands_may_have_an_empty_result() {
    let equation = vec!["i"; 40].join(",") + "->i";
    assert_eq!(einsum(&equation, vec![Array1::<f64>::zeros(0); 40]).unwrap().shape(), [0]);
}
