//! Writes the nodes that take the place of one node, as formulas: `(x.apply("Exp") + 1.0) / 2.0`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use wmk_onnx::{Attribute, Data, ElementType, Tensor};

use super::{Mend, Subject};
use crate::graph::{Node, NodeId, ValueId};
use crate::inputs::element_of;
use crate::inputs::values::{self, Number};
use crate::report::StepCode;

pub type Attributes<'a> = &'a [(&'a str, Attribute)];
/// A node's results, in order. Those at the end that nothing reads may be left out.
pub type Results<'s> = Option<Vec<Term<'s>>>;

/// For a value that a rewritten node restores in its last step, what it is restored from.
type Twins = HashMap<ValueId, String>;

pub struct Site<'a> {
    pub subject: &'a Subject<'a>,
    pub node: &'a Node<'a>,
    twins: &'a Twins,
    /// Of every term.
    names: RefCell<Vec<String>>,
    nodes: RefCell<Vec<wmk_onnx::Node>>,
    constants: RefCell<Vec<Tensor>>,
    serial: Cell<usize>,
    /// The type that plain numbers in formulas get.
    pub element: Cell<ElementType>,
    pub changes_results: Cell<Option<&'static str>>,
}

/// A tensor in a formula.
#[derive(Clone, Copy)]
pub struct Term<'s> {
    site: &'s Site<'s>,
    index: usize,
}

/// Rewrites each of `nodes` for which `rule` has a way. None if it has none for any.
pub fn rewrite_each(
    subject: &Subject,
    nodes: &[NodeId],
    code: StepCode,
    rule: impl for<'s> Fn(&'s Site<'s>) -> Results<'s>,
) -> Option<Mend> {
    let mut mend = Mend { code, ..Mend::default() };
    let mut twins = Twins::new();
    for node in nodes.iter().map(|&id| &subject.topology.nodes[id]).filter(|node| node.body.is_empty()) {
        let site = Site::new(subject, node, &twins);
        let Some(results) = rule(&site).and_then(|results| site.bind(&results)) else { continue };
        mend.changes_results = mend.changes_results.or(site.changes_results.get().map(str::to_owned));
        mend.edit.extra_nodes.append(&mut site.nodes.borrow_mut());
        mend.edit.extra_constants.append(&mut site.constants.borrow_mut());
        mend.nodes.push(node.label.clone());
        twins.extend(results);
    }
    mend.edit.removed_nodes.clone_from(&mend.nodes);
    mend.edit.prune = true;
    (!mend.nodes.is_empty()).then_some(mend)
}

impl<'a> Site<'a> {
    fn new(subject: &'a Subject<'a>, node: &'a Node<'a>, twins: &'a Twins) -> Self {
        let element = node.input(0).and_then(|value| subject.element(value)).unwrap_or(ElementType::F32);
        Self {
            subject,
            node,
            twins,
            names: RefCell::default(),
            nodes: RefCell::default(),
            constants: RefCell::default(),
            serial: Cell::new(0),
            element: Cell::new(element),
            changes_results: Cell::new(None),
        }
    }

    /// Gives `results` the names of the node's outputs, and its name to the node that does its work. Returns the twins.
    fn bind(&self, results: &[Term]) -> Option<Twins> {
        let values = &self.subject.topology.values;
        let is_read = |&value: &ValueId| values[value].is_output || !values[value].consumers.is_empty();
        if self.node.outputs.iter().skip(results.len()).any(is_read) {
            return None;
        }
        let mut twins = Twins::new();
        for (&value, result) in self.node.outputs.iter().zip(results) {
            let mut old = result.name();
            if self.nodes.borrow().iter().all(|node| !node.outputs.contains(&old)) {
                old = result.apply("Identity").name();
            }
            let new = values[value].name;
            let mut nodes = self.nodes.borrow_mut();
            let mentions = nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
            mentions.filter(|name| **name == old).for_each(|name| new.clone_into(name));
            let maker = nodes.iter().find(|node| node.outputs.iter().any(|output| output == new))?;
            twins.extend(maker.inputs.first().map(|source| (value, source.clone())));
        }
        let mut nodes = self.nodes.borrow_mut();
        let merit = |node: &&mut wmk_onnx::Node| {
            (crate::onnx_ops::product(&node.op_type).is_some(), node.op_type == self.node.op_type())
        };
        nodes.iter_mut().max_by_key(merit)?.name.clone_from(&self.node.label);
        Some(twins)
    }

    /// For reading the operands of another node.
    pub fn at(&self, node: &'a Node<'a>) -> Self {
        Self::new(self.subject, node, self.twins)
    }

    pub fn opset(&self) -> i64 {
        self.subject.model.opset().unwrap_or(0)
    }

    pub fn named(&self, name: &str) -> Term<'_> {
        self.names.borrow_mut().push(name.to_owned());
        Term { site: self, index: self.names.borrow().len() - 1 }
    }

    pub fn value(&self, value: ValueId) -> Term<'_> {
        self.named(self.subject.topology.values[value].name)
    }

    pub fn input(&self, position: usize) -> Option<Term<'_>> {
        self.node.input(position).map(|value| self.value(value))
    }

    /// Every input by position, with an empty name for one that is left out.
    pub fn inputs(&self) -> Vec<Term<'_>> {
        self.node.onnx.inputs.iter().map(|name| self.named(name)).collect()
    }

    /// What an earlier site of the same remedy made this input from, in its last step.
    pub fn twin(&self, position: usize) -> Option<Term<'_>> {
        self.twins.get(&self.node.input(position)?).map(|name| self.named(name))
    }

    /// None for an empty tensor too, since a 0 in a Reshape has another meaning.
    pub fn dims(&self, position: usize) -> Option<&'a [u64]> {
        self.subject.dims(self.node.input(position)?).filter(|dims| !dims.contains(&0))
    }

    pub fn result_dims(&self, position: usize) -> Option<&'a [u64]> {
        self.subject.dims(*self.node.outputs.get(position)?).filter(|dims| !dims.contains(&0))
    }

    pub fn element_of(&self, position: usize) -> Option<ElementType> {
        self.subject.element(self.node.input(position)?)
    }

    /// The values of an input that is a small constant of integers.
    pub fn given_ints(&self, position: usize) -> Option<Vec<i64>> {
        let tensor = self.subject.topology.values[self.node.input(position)?].tensor?;
        let bytes = tensor.inline_bytes()?;
        match tensor.element {
            ElementType::I64 => Some(bytes.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)).collect()),
            ElementType::I32 => Some(bytes.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it).into()).collect()),
            _ => None,
        }
    }

    /// The one integer of a constant input, or `default` if that input is left out.
    pub fn given_int(&self, position: usize, default: Option<i64>) -> Option<i64> {
        self.node.input(position).map_or(default, |_| self.given_ints(position)?.first().copied())
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.node.onnx.int(name).unwrap_or(default)
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        if let Some(Attribute::Float(value)) = self.node.onnx.attribute(name) { (*value).into() } else { default }
    }

    pub fn list(&self, name: &str) -> Option<&'a [i64]> {
        if let Some(Attribute::Ints(values)) = self.node.onnx.attribute(name) { Some(values) } else { None }
    }

    /// An axis of the first input, which may count from the end.
    pub fn axis(&self, axis: i64) -> Option<usize> {
        let rank = self.dims(0)?.len() as i64;
        (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize)
    }

    /// Those that a reduction runs over, whether an attribute or a constant input names them.
    pub fn reduced_axes(&self) -> Option<Vec<usize>> {
        let named = match self.node.input(1) {
            Some(_) => self.given_ints(1)?,
            None => self.list("axes").unwrap_or_default().to_vec(),
        };
        match named.is_empty() && self.int("noop_with_empty_axes", 0) == 0 {
            true => Some((0..self.dims(0)?.len()).collect()),
            false => named.into_iter().map(|axis| self.axis(axis)).collect(),
        }
    }

    /// It stays in the node's module, since it adds no level to the node's name.
    fn fresh_name(&self, role: &str) -> String {
        loop {
            self.serial.set(self.serial.get() + 1);
            let name = format!("{}_{role}{}", self.node.label, self.serial.get());
            if !self.subject.names.contains(&*name) {
                return name;
            }
        }
    }

    pub fn tensor(&self, element: ElementType, dims: &[u64], numbers: impl IntoIterator<Item = Number>) -> Term<'_> {
        let bytes = values::encode(element_of(element).unwrap_or_default(), numbers);
        let name = self.fresh_name("constant");
        self.constants.borrow_mut().push(Tensor::new(&name, element, dims, Data::Inline(bytes)));
        self.named(&name)
    }

    pub fn numbers(&self, dims: &[u64], values: impl IntoIterator<Item = f64>) -> Term<'_> {
        self.tensor(self.element.get(), dims, values.into_iter().map(Number::Real))
    }

    pub fn number(&self, value: f64) -> Term<'_> {
        self.numbers(&[], [value])
    }

    pub fn ints(&self, values: impl IntoIterator<Item = impl TryInto<i64>>) -> Term<'_> {
        let values: Vec<i64> = values.into_iter().map(|value| value.try_into().unwrap_or(i64::MAX)).collect();
        self.tensor(ElementType::I64, &[values.len() as u64], values.into_iter().map(|it| Number::Integer(it.into())))
    }

    pub fn op(&self, op_type: &str, inputs: &[Term], attributes: Attributes) -> Term<'_> {
        self.op_with_results(op_type, inputs, attributes, 1)[0]
    }

    fn op_with_results(&self, op_type: &str, inputs: &[Term], attributes: Attributes, count: usize) -> Vec<Term<'_>> {
        let mut node = wmk_onnx::Node::default();
        node.name = self.fresh_name(op_type);
        node.op_type = op_type.to_owned();
        node.inputs = inputs.iter().map(Term::name).collect();
        node.outputs = (0..count).map(|_| self.fresh_name("output")).collect();
        node.attributes = attributes.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
        node.metadata.clone_from(&self.node.onnx.metadata);
        let results = node.outputs.iter().map(|name| self.named(name)).collect();
        self.nodes.borrow_mut().push(node);
        results
    }

    /// The node's own operator on other inputs, with `changed` attributes. None if it has one that wasn't read.
    pub fn same(&self, inputs: &[Term], changed: Attributes) -> Results<'_> {
        let onnx = self.node.onnx;
        let kept = onnx.attributes.iter().filter(|(name, _)| changed.iter().all(|(other, _)| name != other));
        let attributes: Vec<_> = kept.map(|(name, value)| (&**name, value.clone())).chain(changed.to_vec()).collect();
        if attributes.iter().any(|(_, value)| *value == Attribute::Skipped) {
            return None;
        }
        let results = self.op_with_results(&onnx.op_type, inputs, &attributes, self.node.outputs.len());
        self.nodes.borrow_mut().last_mut()?.domain.clone_from(&onnx.domain);
        Some(results)
    }
}

impl<'s> Term<'s> {
    fn name(&self) -> String {
        self.site.names.borrow()[self.index].clone()
    }

    pub fn apply(self, op_type: &str) -> Self {
        self.site.op(op_type, &[self], &[])
    }

    pub fn with(self, op_type: &str, other: Self) -> Self {
        self.site.op(op_type, &[self, other], &[])
    }

    pub fn cast(self, to: ElementType) -> Self {
        self.site.op("Cast", &[self], &[("to", to.0.into())])
    }

    pub fn reshape(self, dims: &[u64]) -> Self {
        let nodes = self.site.nodes.borrow();
        let earlier = nodes.iter().find(|node| node.op_type == "Reshape" && node.outputs[0] == self.name());
        let source = earlier.map_or(self, |node| self.site.named(&node.inputs[0]));
        drop(nodes);
        source.with("Reshape", self.site.ints(dims.iter().copied()))
    }

    /// It keeps the axes, at size 1.
    pub fn reduce(self, op_type: &str, axes: &[usize]) -> Self {
        let takes_input_from = if op_type == "ReduceSum" { 13 } else { 18 };
        match axes {
            [] => self,
            _ if self.site.opset() >= takes_input_from => self.with(op_type, self.site.ints(axes.iter().copied())),
            _ => self.site.op(op_type, &[self], &[("axes", list(axes))]),
        }
    }

    /// `count` places along `axis`, from `start` on and `step` apart.
    pub fn slice(self, axis: usize, start: u64, count: u64, step: u64) -> Self {
        let operands =
            [start, start + count.saturating_sub(1) * step + 1, axis as u64, step].map(|it| self.site.ints([it]));
        self.site.op("Slice", &[&[self], &operands[..]].concat(), &[])
    }
}

pub fn list(values: &[impl Copy + TryInto<i64>]) -> Attribute {
    Attribute::Ints(values.iter().map(|&value| value.try_into().unwrap_or(i64::MAX)).collect())
}

pub fn product(dims: &[u64]) -> u64 {
    dims.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl std::ops::$operator for Term<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.with(stringify!($operator), other)
            }
        }

        impl std::ops::$operator<f64> for Term<'_> {
            type Output = Self;
            fn $method(self, number: f64) -> Self {
                self.with(stringify!($operator), self.site.number(number))
            }
        }

        impl<'s> std::ops::$operator<Term<'s>> for f64 {
            type Output = Term<'s>;
            fn $method(self, term: Term<'s>) -> Term<'s> {
                term.site.number(self).with(stringify!($operator), term)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
