//! One word for the precision of a whole model, from where its multiplications are.

use std::collections::BTreeMap;

/// A convolution or a matrix product, with the types that it reads after the provider's own conversions.
#[derive(Clone, Copy)]
pub struct Product {
    pub activation: &'static str,
    pub weight: &'static str,
    pub macs: u64,
}

impl Product {
    fn precision(&self) -> &'static str {
        match (self.weight, self.activation) {
            ("int8", "int16") => "w8a16",
            (_, activation) => activation,
        }
    }
}

pub fn label(products: &[Product]) -> Option<&'static str> {
    let most = heaviest(products.iter().map(|product| (product.precision(), product.macs)))?;
    // An int8 transformer keeps its residual stream in 16 bits, which widens every product that reads or writes it.
    let is_mixed = most == "w8a16" && products.iter().any(|product| product.precision() == "int8");
    Some(if is_mixed { "int8 and w8a16" } else { most })
}

/// The precision with the largest sum of weights.
pub fn heaviest(weighted: impl Iterator<Item = (&'static str, u64)>) -> Option<&'static str> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (precision, weight) in weighted {
        let sum = sums.entry(precision).or_default();
        *sum = sum.saturating_add(weight);
    }
    sums.into_iter().max_by_key(|(_, sum)| *sum).map(|(precision, _)| precision)
}
