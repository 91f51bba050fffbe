//! An Einsum of one or two operands, as transposes, sums and one matrix product.

use crate::mend::PLAIN_RANK;
use crate::mend::ranks::transposed;
use crate::mend::site::{Site, Term};

/// A letter of the equation. The axes behind `...` are negative, counted from the last of them.
type Label = i32;

/// A tensor's elements, with a label and a size for each axis that is longer than 1.
struct Operand<'s> {
    term: Term<'s>,
    axes: Vec<(Label, u64)>,
}

pub fn einsum<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let equation = site.node.onnx.text("equation")?.replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let result_dims = site.result_dims(0)?;
    let result = labels(&right.map_or_else(|| implicit_result(left), str::to_owned), result_dims.len())?;
    let operands = left.split(',').enumerate().map(|(position, text)| Operand::of(site, position, text));
    let mut operands = operands.collect::<Option<Vec<_>>>()?.into_iter();
    let joined = match (operands.next()?, operands.next(), operands.next()) {
        (only, None, _) => only.summed(site, |label| result.contains(&label)),
        (first, Some(second), None) => multiplied(site, first, second, &result),
        _ => return None,
    };
    Some(joined.arranged(site, &[&result]).reshape(result_dims))
}

/// With no `->`, the result has the letters that occur once, in alphabetical order.
fn implicit_result(operands: &str) -> String {
    let is_single = |&letter: &char| letter.is_ascii_alphabetic() && operands.matches(letter).count() == 1;
    let mut letters: Vec<char> = operands.chars().filter(is_single).collect();
    letters.sort_unstable();
    "...".chars().chain(letters).collect()
}

fn labels(text: &str, rank: usize) -> Option<Vec<Label>> {
    let (head, tail) = text.split_once("...").unwrap_or((text, ""));
    let hidden = rank.checked_sub(head.len() + tail.len())? as Label;
    Some(head.bytes().map(Label::from).chain(-hidden..0).chain(tail.bytes().map(Label::from)).collect())
}

fn multiplied<'s>(site: &'s Site<'s>, first: Operand<'s>, second: Operand<'s>, result: &[Label]) -> Operand<'s> {
    let [of_first, of_second] = [&first, &second].map(Operand::labels);
    let first = first.summed(site, |label| result.contains(&label) || of_second.contains(&label));
    let second = second.summed(site, |label| result.contains(&label) || of_first.contains(&label));
    let (shared, rows): (Vec<Label>, Vec<Label>) = first.labels().into_iter().partition(|it| of_second.contains(it));
    let (batch, inner): (Vec<Label>, Vec<Label>) = shared.into_iter().partition(|label| result.contains(label));
    let columns: Vec<Label> = second.labels().into_iter().filter(|label| !of_first.contains(label)).collect();
    let left = first.arranged(site, &[&batch, &rows, &inner]);
    let right = second.arranged(site, &[&batch, &inner, &columns]);
    let axes = [first.select(&batch), first.select(&rows), second.select(&columns)].concat();
    Operand { term: if inner.is_empty() { left * right } else { left.with("MatMul", right) }, axes }
}

impl<'s> Operand<'s> {
    /// None where a letter repeats, which takes a diagonal.
    fn of(site: &'s Site<'s>, position: usize, text: &str) -> Option<Self> {
        let dims = site.dims(position)?;
        let labels = labels(text, dims.len())?;
        let repeats = labels.iter().enumerate().any(|(index, label)| labels[..index].contains(label));
        let axes = labels.into_iter().zip(dims.iter().copied()).filter(|&(_, size)| size > 1).collect();
        site.input(position).filter(|_| !repeats).map(|term| Self { term, axes })
    }

    fn labels(&self) -> Vec<Label> {
        self.axes.iter().map(|&(label, _)| label).collect()
    }

    fn select(&self, labels: &[Label]) -> Vec<(Label, u64)> {
        labels.iter().filter_map(|label| self.axes.iter().find(|(own, _)| own == label).copied()).collect()
    }

    /// With one axis for each group of labels.
    fn arranged(&self, site: &'s Site<'s>, groups: &[&[Label]]) -> Term<'s> {
        let dims: Vec<u64> = self.axes.iter().map(|&(_, size)| size).collect();
        let place = |label: &Label| self.axes.iter().position(|(own, _)| own == label);
        let order: Vec<usize> = groups.concat().iter().filter_map(place).collect();
        let size = |group: &&[Label]| self.select(group).iter().map(|(_, size)| size).product();
        transposed(site, self.term, &dims, &order, PLAIN_RANK).reshape(&Vec::from_iter(groups.iter().map(size)))
    }

    fn summed(self, site: &'s Site<'s>, is_kept: impl Fn(Label) -> bool) -> Self {
        let (kept, others): (Vec<Label>, Vec<Label>) = self.labels().into_iter().partition(|&label| is_kept(label));
        if others.is_empty() {
            return self;
        }
        Self { term: self.arranged(site, &[&kept, &others]).reduce("ReduceSum", &[1]), axes: self.select(&kept) }
    }
}
