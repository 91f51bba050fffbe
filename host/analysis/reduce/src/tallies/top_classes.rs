//! Whether two sides pick the same class.

/// Counts the rows whose largest score is in the same place on both sides.
#[derive(Default)]
pub struct TopClasses {
    /// The best class so far in the current row and its score, on each side.
    best: [(u64, f64); 2],
    pub rows: u64,
    pub agreeing: u64,
}

impl TopClasses {
    pub fn add(&mut self, classes: u64, offset: u64, expected: &[f64], found: &[f64]) {
        for (position, (&a, &b)) in (offset..).zip(expected.iter().zip(found)) {
            let class = position % classes;
            for (best, score) in self.best.iter_mut().zip([a, b]) {
                if class == 0 || score > best.1 || score.is_nan() {
                    *best = (class, score);
                }
            }
            if class + 1 == classes {
                let [expected, found] = self.best.map(|(class, score)| (!score.is_nan()).then_some(class));
                self.rows += 1;
                self.agreeing += u64::from(expected == found);
            }
        }
    }
}
