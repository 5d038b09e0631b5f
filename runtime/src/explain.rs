//! A plan and its kernels, as a table.

use std::collections::HashMap;
use std::fmt;

use einfold_cpu::{Isa, Scalar};
use einfold_planner::{Label, Term};

use crate::lower::{Op, Program, Work};
use crate::{Error, Plan};

/// A longer cell pushes only its own row out of line.
const MAX_WIDTH: usize = 80;

pub(crate) struct Explanation<'a> {
    pub(crate) plan: &'a Plan,
    /// A plan that is too large to run still has steps to show.
    pub(crate) program: Result<&'a Program, &'a Error>,
    pub(crate) scalar: Scalar,
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.plan;
        writeln!(f, "{}", plan.equation)?;
        write!(f, "result {:?}", plan.output_shape())?;
        if !plan.path().is_empty() {
            let quality = if plan.is_exact() { "the fewest possible" } else { "the fewest that a greedy search found" };
            write!(f, ", {} products ({quality})", count(plan.products()))?;
        }
        writeln!(f)?;

        let rows = self.rows();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths = [0, 1, 2, 3].map(|column| width(column).min(MAX_WIDTH));
        for [tensors, equation, products, elements, kernel] in &rows {
            let [a, b, c, d] = widths;
            let line = format!("  {tensors:a$}  {equation:b$}  {products:>c$}  {elements:>d$}  {kernel}");
            writeln!(f, "{}", line.trim_end())?;
        }

        let program = match self.program {
            Ok(program) => program,
            Err(error) => return write!(f, "it cannot run: {error}"),
        };
        if let Some(chunks) = &program.chunks {
            let (label, threads) = (plan.equation.name(chunks.label), chunks.threads);
            writeln!(f, "{} chunks of {} along `{label}`, on up to {threads} threads", chunks.count, chunks.extent)?;
        }
        write!(
            f,
            "kernels for {:?} on {}, with {} bytes of workspace",
            self.scalar,
            Isa::best(),
            program.workspace_bytes
        )
    }
}

impl Explanation<'_> {
    fn rows(&self) -> Vec<[String; 5]> {
        let (network, path) = (&self.plan.network, self.plan.path());
        let (mut kernels, empty) = (self.kernels(), network.is_empty());
        let spell = |labels: &[Label]| self.plan.equation.spell(&Term { labels: labels.to_vec(), ellipsis: None });
        let elements = |labels: &[Label]| {
            count(
                labels.iter().try_fold(1_u128, |product, &label| product.checked_mul(network.extents()[label] as u128)),
            )
        };
        let mut rows = vec![["tensors", "step", "products", "elements", "kernel"].map(String::from)];

        let mut terms = Vec::new();
        for operand in 0..network.operands() {
            let mut term = network.axes(operand).to_vec();
            let kernel = kernels.remove(&Work::Reduce(operand));
            if kernel.is_some() || path.is_empty() {
                let reduced = if path.is_empty() { network.output() } else { network.term(operand) };
                let equation = format!("{}->{}", spell(&term), spell(reduced));
                rows.push([operand.to_string(), equation, "0".into(), elements(reduced), kernel.unwrap_or_default()]);
                term = reduced.to_vec();
            }
            terms.push(term);
        }
        for (index, step) in network.steps(path).enumerate() {
            let [left, right] = step.operands;
            let labels = if index + 1 == path.len() { network.output() } else { &step.labels };
            rows.push([
                format!("{left}, {right} -> {}", terms.len()),
                format!("{},{}->{}", spell(&terms[left]), spell(&terms[right]), spell(labels)),
                count(if empty { Some(0) } else { step.products() }),
                elements(labels),
                kernels.remove(&Work::Step(index)).unwrap_or_default(),
            ]);
            // The terms after this would have ever more labels.
            if step.products().is_none() {
                break;
            }
            terms.push(step.labels);
        }
        rows
    }

    fn kernels(&self) -> HashMap<Work, String> {
        let Ok(program) = self.program else { return HashMap::new() };
        let whole = |op: &Op| match op.kernel.threads() {
            1 => (op.work, op.kernel.strategy().to_string()),
            threads => (op.work, format!("{}, {threads} threads", op.kernel.strategy())),
        };
        let chunked = program.chunks.iter().flat_map(|chunks| &chunks.ops);
        program
            .whole
            .iter()
            .map(whole)
            .chain(chunked.map(|op| (op.work, format!("{}, in chunks", op.kernel.strategy()))))
            .collect()
    }
}

fn count(count: Option<u128>) -> String {
    let Some(count) = count else { return "over 2^128".into() };
    let mut digits = count.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|position| digits.insert(position, ','));
    digits
}
