//! A path, drawn as a tree.

use std::collections::VecDeque;
use std::io::Write;

use einfold::Plan;
use einfold_planner::{Label, MAX_AXES, Term};

use crate::Result;

/// A subtree that lies deeper is drawn on its own, so that the lines of a long chain stay short.
const MAX_DEPTH: usize = 24;

pub(crate) fn draw(plan: &Plan, out: &mut dyn Write) -> Result<()> {
    let (captions, operands) = (captions(plan)?, plan.shapes().len());
    let mut roots = VecDeque::from([captions.len() - 1]);
    while let Some(root) = roots.pop_front() {
        writeln!(out)?;
        // Each tensor with its depth, and the starts of its own line and of its children's.
        let mut waiting = vec![(root, 0, String::new(), String::new())];
        while let Some((tensor, depth, own, below)) = waiting.pop() {
            let children = tensor.checked_sub(operands).map(|step| plan.path()[step]);
            let put_off = depth == MAX_DEPTH && children.is_some();
            writeln!(out, "{own}{tensor}: {}{}", captions[tensor], if put_off { ", below" } else { "" })?;
            if put_off {
                roots.push_back(tensor);
            } else if let Some([left, right]) = children {
                waiting.push((right, depth + 1, format!("{below}└─ "), format!("{below}   ")));
                waiting.push((left, depth + 1, format!("{below}├─ "), format!("{below}│  ")));
            }
        }
    }
    Ok(())
}

/// Each tensor's labels and shape.
fn captions(plan: &Plan) -> Result<Vec<String>> {
    let network = plan.equation().bind(plan.shapes())?;
    let caption = |labels: &[Label], shape: &[usize]| {
        let term = plan.equation().spell(&Term { labels: labels.to_vec(), ellipsis: None });
        let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
        if shape.is_empty() { "a scalar".into() } else { format!("{term}  {}", shape.join("×")) }
    };
    let made = |labels: &[Label]| caption(labels, &labels.iter().map(|&it| network.extents()[it]).collect::<Vec<_>>());
    let mut captions: Vec<_> =
        plan.shapes().iter().zip(0..).map(|(shape, it)| caption(network.axes(it), shape)).collect();
    let tensors = captions.len() + plan.path().len();
    if !plan.path().is_empty() {
        // After an absurd intermediate, the terms could have ever more labels.
        let steps = network.steps(plan.path()).take_while(|step| step.labels.len() <= 4 * MAX_AXES);
        captions.extend(steps.map(|step| made(&step.labels)));
        captions.resize(tensors - 1, "…".into());
        captions.push(made(network.output()));
    }
    Ok(captions)
}
