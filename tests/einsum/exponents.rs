//! Results whose exponent is carried apart.

use einfold::{Equation, Error, Plan, Scaled};
use ndarray::array;

#[test]
fn a_separate_exponent_gives_the_partition_function_of_a_long_ring() {
    // The trace of n Ising transfer matrices is (2 cosh J)^n + (2 sinh J)^n, here also times a factor for each.
    let (count, coupling) = (3000, 0.7_f64);
    let ring = Equation::from_labels(&(0..count).map(|i| [i, (i + 1) % count]).collect::<Vec<_>>(), &[]).unwrap();
    let transfer = array![[1.0, -1.0], [-1.0, 1.0]].mapv(|spins: f64| (coupling * spins).exp());
    let plan = Plan::builder(&ring, &vec![[2, 2]; count]).sliced([0, 7]).build().unwrap();
    assert_eq!(plan.eval(vec![&transfer; count]).unwrap()[[]], f64::INFINITY);
    for factor in [1.0, 1e30, 1e-30] {
        let expected = count as f64 * (2.0 * coupling.cosh() * factor).log2();
        let z = plan.eval_scaled(vec![&transfer * factor; count]).unwrap();
        assert!((z.mantissa[[]].log2() + z.exponent as f64 - expected).abs() < 1e-9, "{z:?}");
        let z = plan.eval_scaled(vec![transfer.mapv(|it| (it * factor) as f32); count]).unwrap();
        assert!((f64::from(z.mantissa[[]].log2()) + z.exponent as f64 - expected).abs() < 1e-3, "{z:?}");
    }
}

#[test]
fn a_sum_over_one_operand_may_pass_the_range_of_its_type() {
    let (huge, plan) = (vec![2_f32.powi(127); 8], Plan::new(&"i->".parse().unwrap(), &[[8]]).unwrap());
    let sum = plan.eval_scaled([&huge]).unwrap();
    assert_eq!((sum.mantissa[[]], sum.exponent), (1.0, 130));
    let dot = Plan::new(&"i,i->".parse().unwrap(), &[[8]; 2]).unwrap().eval_scaled([&huge; 2]).unwrap();
    assert_eq!((dot.mantissa[[]], dot.exponent), (1.0, 257));
}

#[test]
fn products_with_a_subnormal_operand_keep_their_digits() {
    let plan = Plan::new(&"i,i->".parse().unwrap(), &[[2]; 2]).unwrap();
    for operands in [[[1.25, 0.0], [f64::from_bits(1), 0.0]], [[f64::from_bits(1), 0.0], [1.25, 0.0]]] {
        let dot = plan.eval_scaled(operands).unwrap();
        assert_eq!((dot.mantissa[[]], dot.exponent), (1.25, -1074));
    }
}

#[test]
fn a_scaled_copy_keeps_to_the_memory_limit() {
    let builder = |equation| Plan::builder(equation, &[[100_000]]).element::<f64>().scaled();
    let (equation, huge) = ("i->".parse().unwrap(), vec![f64::MAX; 100_000]);
    let eval = |limit| builder(&equation).memory_limit(limit).build().unwrap().eval_scaled([&huge]);
    assert_eq!(eval(500_000), Err(Error::ScaledCopy { operand: 0, bytes: 800_000 }));
    assert_eq!(eval(900_000).unwrap().exponent, 1040);
}

#[test]
fn a_mantissa_for_a_far_exponent_is_zero_or_infinite() {
    let mantissa = array![1.0, f64::from_bits(1), f64::INFINITY, 0.0].into_dyn();
    let shifted = |exponent| Scaled { mantissa: mantissa.clone(), exponent }.into_mantissa_for(0);
    assert_eq!(shifted(5000), array![f64::INFINITY, f64::INFINITY, f64::INFINITY, 0.0].into_dyn());
    assert_eq!(shifted(-5000), array![0.0, 0.0, f64::INFINITY, 0.0].into_dyn());
}

#[test]
fn a_slice_of_zeros_does_not_swamp_a_tiny_one() {
    let plan = Plan::builder(&"i,i,i->".parse().unwrap(), &[[3]; 3]).sliced(["i"]).build().unwrap();
    let tiny = array![0.0, 0.5_f64.powi(1000), 0.0];
    let sum = plan.eval_scaled([&tiny; 3]).unwrap();
    assert_eq!((sum.mantissa[[]], sum.exponent), (1.0, -3000));
    let zero = plan.eval_scaled([&array![1.0, 0.0, 1.0], &tiny, &tiny]).unwrap();
    assert_eq!((zero.mantissa[[]], zero.exponent), (0.0, 0));
    assert!(plan.eval_scaled([&array![f64::NAN, 1.0, 1.0], &tiny, &tiny]).unwrap().mantissa[[]].is_nan());
}
