//! Chunks, and calls among the user's own threads.

use einfold::{Context, Plan, einsum};
use rayon::prelude::*;

use crate::reference::{operands, with_threads};

/// Each has an intermediate far larger than a chunk's, and a last chunk that is shorter than the others.
#[test]
fn chunks_give_what_the_steps_give_one_by_one() {
    let cases: [(_, &[&[usize]], _); 3] = [
        ("eab,ebc,ecd->ead", &[&[70_001, 3, 3], &[70_001, 3, 3], &[70_001, 3, 4]], ["eab,ebc->eac", "eac,ecd->ead"]),
        ("ei,ijx,ej->xe", &[&[50_003, 6], &[6, 7, 2], &[50_003, 7]], ["ei,ijx->ejx", "ejx,ej->xe"]),
        ("eip,ijq,ejk->ek", &[&[40_009, 9, 2], &[9, 9, 3], &[40_009, 9, 2]], ["eip,ijq->ej", "ej,ejk->ek"]),
    ];
    for (equation, shapes, [first, second]) in cases {
        let x = operands(shapes);
        let expected = einsum(second, (einsum(first, (&x[0], &x[1])).unwrap(), &x[2])).unwrap();
        let plan = Plan::new(&equation.parse().unwrap(), shapes).unwrap();
        for threads in [1, 3] {
            with_threads(threads, || {
                assert!(plan.to_string().contains("in chunks"), "{plan}");
                let context = Context::new();
                let mut out = plan.call().in_context(&context).eval(&x).unwrap();
                assert!(out == expected, "{equation}");
                assert!(context.scratch_bytes() < size_of::<f64>() * x[0].len(), "{plan}");
                plan.accumulate(3.0, &x, -1.0, &mut out).unwrap();
                assert!(out == &expected * 2.0, "{equation}");
            });
        }
    }
}

#[test]
fn threaded_calls_work_inside_a_parallel_iterator() {
    let context = Context::new();
    let check = |task: usize| {
        let x = operands(&[&[90 + task % 7, 80], &[80, 70], &[70, 100]]);
        let [a, b, c] = [0, 1, 2].map(|i| x[i].view().into_dimensionality::<ndarray::Ix2>().unwrap());
        let (chain, expected) = (einsum!("ab,bc,cd->ad"), a.dot(&b).dot(&c));
        assert!(chain.explain((a, b, c)).unwrap().contains("threads"));
        assert_eq!(chain.eval((a, b, c)).unwrap(), expected);
        assert_eq!(chain.in_context(&context).eval((a, b, c)).unwrap(), expected);
    };
    with_threads(4, || (0..32).into_par_iter().for_each(check));
}
