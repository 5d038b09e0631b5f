//! Slices, memory limits and subtrees that run side by side.

use einfold::{Context, Equation, Error, Plan};
use ndarray::ArrayD;

use crate::reference::{operands, plain_loop, views, whole, whole_complex, with_threads};

/// A square lattice with open boundaries, and with one more label on each of its first `open` tensors.
pub fn lattice(side: usize, extent: usize, open: usize) -> (Equation, Vec<Vec<usize>>) {
    let term = |site: usize| {
        let (row, column) = (site / side, site % side);
        let bonds = [(column + 1 < side, 3 * site), (row + 1 < side, 3 * site + 1), (site < open, 3 * site + 2)];
        let before = [(column > 0).then(|| 3 * (site - 1)), (row > 0).then(|| 3 * (site - side) + 1)];
        bonds.into_iter().filter(|bond| bond.0).map(|bond| bond.1).chain(before.into_iter().flatten()).collect()
    };
    let terms: Vec<Vec<usize>> = (0..side * side).map(term).collect();
    let output: Vec<_> = (0..open).map(|site| 3 * site + 2).collect();
    (Equation::from_labels(&terms, &output).unwrap(), terms.iter().map(|term| vec![extent; term.len()]).collect())
}

/// Integers wrap, so every order of the additions gives exactly the same.
fn integers(shapes: &[Vec<usize>]) -> Vec<ArrayD<i64>> {
    shapes.iter().enumerate().map(|(seed, shape)| whole(shape, seed).mapv(|it| it as i64)).collect()
}

#[test]
fn a_slice_fixes_its_labels_with_the_outputs_slowest() {
    let x = operands(&[&[2, 3], &[3, 4]]);
    let plan = Plan::builder(&"ij,jk->ik".parse().unwrap(), &[[2, 3], [3, 4]]).sliced(["j", "k"]).build().unwrap();
    assert_eq!((plan.sliced(), plan.slices()), (vec!["k".into(), "j".into()], 12));
    for (slice, k, j) in [(0, 0, 0), (5, 1, 2), (10, 3, 1)] {
        let term = |at: ndarray::IxDyn| if at[1] == k { x[0][[at[0], j]] * x[1][[j, k]] } else { 0.0 };
        assert_eq!(plan.eval_slice(slice, &x).unwrap(), ArrayD::from_shape_fn(vec![2, 4], term));
    }
    let error = plan.eval_slice(12, &x).unwrap_err();
    assert_eq!(error.to_string(), "12..13 is not one or more of the plan's slices, which are 0..12");
    assert!(plan.part(3..3).is_err());
}

#[test]
fn what_no_slice_changes_runs_once() {
    let builder = |equation| Plan::builder(equation, &[[9, 9]; 3]).path(&[[0, 1], [3, 2]]).sliced(["d"]);
    let text = builder(&"ab,bc,cd->a".parse().unwrap()).build().unwrap().to_string();
    let in_each = |step| text.lines().find(|line| line.contains(step)).unwrap().contains("in each slice");
    assert!(!in_each("0, 1 -> 3") && in_each("3, 2 -> 4") && text.contains("9 slices along `d`"), "{text}");
}

#[test]
fn a_limit_changes_the_peak_and_not_the_result() {
    for (equation, result) in [("ai,bi,aj,bj,ab->", 8), ("ai,bi,aj,bj,ab->a", 8 * 300)] {
        let (equation, shapes) = (equation.parse().unwrap(), [3, 3, 4, 4, 300].map(|extent| vec![300, extent]));
        let builder = Plan::builder(&equation, &shapes).path(&[[0, 1], [2, 3], [5, 6], [7, 4]]).element::<i64>();
        let (whole, x) = (builder.clone().build().unwrap(), integers(&shapes));
        let limit = 400_000;
        let plan = builder.memory_limit(limit).build().unwrap();
        assert!(plan.slices() > 1 && plan.overhead() >= 1.0, "{plan}");
        let transposed: Vec<_> = x.iter().map(|it| it.t().as_standard_layout().into_owned().reversed_axes()).collect();
        for (threads, operands) in [(1, &x), (3, &x), (8, &transposed)] {
            let context = Context::new();
            let found = with_threads(threads, || plan.call().in_context(&context).eval(operands).unwrap());
            assert_eq!(found, whole.eval(&x).unwrap());
            assert!(context.scratch_bytes() + result <= limit, "{plan}");
        }
    }
}

#[test]
fn a_large_result_is_cut_so_that_its_sums_fit() {
    let (equation, shapes) = ("ab,bc->ac".parse().unwrap(), [vec![300, 2], vec![2, 300]]);
    let builder = Plan::builder(&equation, &shapes).element::<i64>().sliced(["b"]);
    let (plan, x) = (builder.memory_limit(900_000).build().unwrap(), integers(&shapes));
    assert_eq!(plan.sliced().len(), 2, "{plan}");
    assert_eq!(plan.eval(&x).unwrap(), plain_loop("ab,bc->ac", &views(&x)));
}

#[test]
fn a_limit_holds_for_any_type_unless_one_is_named() {
    let (equation, x) = ("ab,bc,ca->".parse().unwrap(), vec![whole_complex(&[200, 200], 0); 3]);
    let builder = Plan::builder(&equation, &[[200, 200]; 3]).memory_limit(300_000);
    assert!(builder.clone().build().unwrap().eval(&x).is_ok());
    let error = builder.element::<f32>().build().unwrap().eval(&x).unwrap_err();
    assert!(matches!(error, Error::MemoryLimit { limit: 300_000, needed: 640_000.. }), "{error}");
}

#[test]
fn a_limit_that_is_too_low_names_one_that_works() {
    let cases = [(lattice(8, 8, 0), 2000), (lattice(3, 6, 6), 300_000), (lattice(2, 2, 0), 0)];
    for ((equation, shapes), limit) in cases {
        let builder = Plan::builder(&equation, &shapes).element::<f64>().max_overhead(4.0);
        let error = builder.clone().memory_limit(limit).build().unwrap_err();
        let Error::LimitTooLow { needed: Some(needed), .. } = error else { panic!("{error}") };
        assert!(builder.memory_limit(needed as usize).build().unwrap().peak_bytes() <= Some(needed as usize));
    }
}

#[test]
fn many_slices_add_up_accurately_and_always_alike() {
    let (tenths, ones) = (ArrayD::from_elem(vec![1 << 16], 0.1_f32), ArrayD::ones(vec![1 << 16]));
    let plan = Plan::builder(&"i,i->".parse().unwrap(), &[[1 << 16]; 2]).sliced(["i"]).build().unwrap();
    with_threads(3, || {
        assert!(plan.to_string().contains("3 slices run at once"), "{plan}");
        let sum = plan.eval((&tenths, &ones)).unwrap()[[]];
        assert!((sum / 6553.6 - 1.0).abs() < 4e-6, "{sum}");
        assert_eq!(plan.eval((&tenths, &ones)).unwrap()[[]], sum);
    });
}

#[cfg(feature = "half")]
#[test]
fn halves_never_hold_a_partial_sum_of_slices() {
    let ones = vec![einfold::half::f16::ONE; 4096];
    let plan = Plan::builder(&"i,i->".parse().unwrap(), &[[4096]; 2]).sliced(["i"]).build().unwrap();
    assert_eq!(plan.eval((&ones, &ones)).unwrap()[[]].to_f32(), 4096.0);
}

#[test]
fn slices_on_many_threads_give_what_one_thread_gives() {
    let (equation, shapes) = lattice(4, 5, 2);
    let x = integers(&shapes);
    let reals: Vec<_> = x.iter().map(|it| it.mapv(|it| it as f64)).collect();
    let expected = Plan::new(&equation, &shapes).unwrap().eval(&x).unwrap();
    // Site by site, so that most steps are in the slices. Labels 2 and 5 are the output's.
    let path: Vec<_> = (1..16).map(|site| [if site == 1 { 0 } else { 14 + site }, site]).collect();
    for sliced in [&[15, 16][..], &[2, 5], &[2, 15], &[2, 5, 16]] {
        let plan = Plan::builder(&equation, &shapes).path(&path).sliced(sliced).build().unwrap();
        with_threads(3, || {
            assert!(plan.to_string().contains("3 slices run at once"), "{plan}");
            assert_eq!(plan.eval(&x).unwrap(), expected);
            let parts = [0..7, 7..plan.slices()].map(|range| plan.part(range).unwrap().eval(&x).unwrap());
            assert_eq!(&parts[0] + &parts[1], expected);
            assert_eq!(plan.eval_scaled(&reals).unwrap().into_mantissa_for(0), expected.mapv(|it| it as f64));
        });
    }
}

#[test]
fn subtrees_run_side_by_side() {
    let count = 64;
    let equation = Equation::from_labels(&(0..count).map(|i| [i, i + 1]).collect::<Vec<_>>(), &[0, count]).unwrap();
    let shapes = vec![vec![24, 24]; count];
    let balanced: Vec<_> = (0..count - 1).map(|step| [2 * step, 2 * step + 1]).collect();
    let x = integers(&shapes);
    let expected = x[1..].iter().fold(x[0].clone(), |x, y| einfold::einsum("ij,jk->ik", (x, y)).unwrap());
    let builder = Plan::builder(&equation, &shapes).path(&balanced);
    // Two slices are too few for three threads, so each forks in turn.
    let pair = Equation::from_labels(&(0..count).map(|i| [999, i, i + 1]).collect::<Vec<_>>(), &[0, count]).unwrap();
    let twice: Vec<_> = x.iter().map(|it| it.broadcast(vec![2, 24, 24]).unwrap()).collect();
    let sliced = Plan::builder(&pair, &vec![[2, 24, 24]; count]).path(&balanced).sliced([999]).build().unwrap();
    let plan = builder.build().unwrap();
    with_threads(3, || {
        assert!([&plan, &sliced].iter().all(|it| it.to_string().contains("beside other subtrees")), "{plan}{sliced}");
        assert_eq!(plan.eval(&x).unwrap(), expected);
        assert_eq!(sliced.eval(&twice).unwrap(), expected.mapv(|it| it.wrapping_mul(2)));
        let reals: Vec<_> = x.iter().map(|it| it.mapv(|it| it as f64 / 7.0)).collect();
        assert_eq!(plan.eval_scaled(&reals).unwrap().into_mantissa_for(0), plan.eval(&reals).unwrap());
    });
}

#[test]
fn hundreds_of_waiting_intermediates_keep_their_values() {
    // Each pair's product is made once, and waits for the slices of the label that is on every third tensor.
    let count = 70;
    let terms: Vec<_> = (0..count).flat_map(|i| [vec![2 * i, 2 * i + 1], vec![2 * i + 1], vec![2 * i, 999]]).collect();
    let shapes: Vec<_> = terms.iter().map(|term| term.iter().map(|label| 2 + label % 19).collect()).collect();
    let x: Vec<_> = integers(&shapes).into_iter().map(|it| it.mapv(|it| (it * it + 1) as f64 / 64.0)).collect();
    let mut path: Vec<_> = (0..count).map(|i| vec![3 * i, 3 * i + 1]).collect();
    path.extend((0..count).map(|i| vec![3 * count + i, 3 * i + 2]));
    path.push((4 * count..5 * count).collect());
    let equation = Equation::from_labels(&terms, &[999]).unwrap();
    let plan = Plan::builder(&equation, &shapes).path(&path).sliced([999]).build().unwrap();
    let factors = x.chunks(3).map(|x| plain_loop("ij,j,ik->k", &views(x)));
    let ratios = plan.eval(&x).unwrap() / factors.reduce(|x, y| x * y).unwrap();
    assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-12), "{ratios}");
}
