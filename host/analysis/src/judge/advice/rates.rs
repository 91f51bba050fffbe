//! Layers that compute far more slowly than others on the same device.
//!
//! Two kinds of evidence would repeat. A layer is slower in *every* call than layers just like it. Or all layers of one
//! shape are slower than their peers, for a reason that shows in that shape.

use std::collections::BTreeMap;

use wmk_plugin_api::DeviceKind;

use super::arithmetic::LOW_INTENSITY;
use super::near_shapes::slower_than_an_aligned_shape;
use super::scale::Scale;
use crate::codes;
use crate::prose::{list, short_name};
use crate::report::{Advice, Measure, Operator};
use crate::units::{plural, significant, time};

/// A layer's quickest call and its median must each take this many times its twins'. On a quiet CPU, the twins of
/// MiniLM and of a chain of dense layers were within 1.2 of each other.
const SLOWER_THAN_TWINS: f64 = 1.5;
/// With fewer calls, even the quickest may have been interrupted.
const FEWEST_CALLS: u64 = 5;
/// Sound kernels for different shapes are within a factor of three of each other.
pub const FAR_BELOW: f64 = 1.0 / 3.0;
/// The fewest shapes, its own included, that make a median.
const FEWEST_PEERS: usize = 4;
/// The least gain, as a share of the operators' cost, that pays for padding a model's weights.
pub const WORTHWHILE: f64 = 0.05;
/// The same for one layer that is slower than its twins, which is a plain fault and often quick to mend.
const NOTICEABLE: f64 = 0.03;
/// Vector units and matrix engines work on blocks of 16 channels, or a multiple of that.
pub const BLOCK: u64 = 16;

pub fn low_rate(scale: &Scale) -> Option<Advice> {
    // A simulator names a fused layer after one of its nodes, so its rate is of only part of its work.
    if scale.profile.device.simulated {
        return None;
    }
    let mut twins = BTreeMap::<_, Vec<&Operator>>::new();
    // Denormal weights have a rule of their own, which names the cause.
    for row in scale.suspects(|row| row.is_product() && row.denormal_share.is_none()).rows {
        if let Some(signature) = row.signature().filter(|_| scale.measure == Measure::TimeNs) {
            twins.entry(signature).or_default().push(row);
        }
    }
    let twins: Vec<Vec<&Operator>> = twins.into_values().collect();
    slower_than_twins(scale, &twins)
        .or_else(|| unaligned(scale, &twins))
        .or_else(|| slower_than_an_aligned_shape(scale))
}

/// A layer that is slower than its twins, with times in nanoseconds.
struct SlowLayer<'a> {
    row: &'a Operator,
    quickest: f64,
    /// The median call of the median twin.
    usual: f64,
    twins: usize,
    gain: f64,
}

fn slow_layers<'a>(scale: &Scale, group: &[&'a Operator]) -> Vec<SlowLayer<'a>> {
    let times = |row: &Operator| row.time_ns.as_ref().and_then(|time| Some([time.min? as f64, time.p50?]));
    let [usual_quickest, usual] = [0, 1].map(|which| {
        let mut all: Vec<f64> = group.iter().filter_map(|row| Some(times(row)?[which])).collect();
        all.sort_by(f64::total_cmp);
        all.get(all.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    });
    let slow = |&row: &&'a Operator| {
        let [quickest, median] = times(row).filter(|_| row.calls >= FEWEST_CALLS && usual > 0.0)?;
        let is_slow = quickest > usual.max(SLOWER_THAN_TWINS * usual_quickest) && median > SLOWER_THAN_TWINS * usual;
        let gain = scale.typical_cost(row) * (1.0 - usual / median);
        is_slow.then_some(SlowLayer { row, quickest, usual, twins: group.len() - 1, gain })
    };
    group.iter().filter_map(slow).collect()
}

fn slower_than_twins(scale: &Scale, twins: &[Vec<&Operator>]) -> Option<Advice> {
    let mut slow: Vec<_> = twins.iter().flat_map(|group| slow_layers(scale, group)).collect();
    slow.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    let gain: f64 = slow.iter().map(|layer| layer.gain).sum();
    let worst = slow.first().filter(|_| scale.share(gain) >= NOTICEABLE)?;
    let rows: Vec<_> = slow.iter().map(|layer| layer.row).collect();
    let message = format!(
        "{} never took less than {}, where {} of the same type and shapes usually take {}.{}",
        short_name(worst.row.shown_name()),
        time(worst.quickest),
        plural(worst.twins as u64, "layer"),
        time(worst.usual),
        also(rows[1..].iter().map(|row| row.shown_name()))
    );
    let advice = "Its work is the same, so look at what else differs: weights that aren't constant and so can't be packed \
                  in advance, its attributes, or inputs that hold denormal numbers.";
    Some(scale.advice(codes::LOW_RATE.raise(message, advice), &rows, Some(gain)))
}

fn also<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { String::new() } else { format!(" So it is with {}.", list(&names)) }
}

/// All calls of one shape.
struct Shape<'a> {
    name: &'a str,
    device: Option<DeviceKind>,
    /// The rate of its fastest layer as the table shows it, and in that layer's quickest call.
    gflops: f64,
    peak_gflops: f64,
    time: f64,
    channels: Option<[u64; 2]>,
    rows: &'a [&'a Operator],
}

fn unaligned(scale: &Scale, twins: &[Vec<&Operator>]) -> Option<Advice> {
    let shapes = shapes(scale, twins);
    let median = |device| {
        let mut rates: Vec<f64> = shapes.iter().filter(|it| it.device == device).map(|it| it.gflops).collect();
        rates.sort_by(f64::total_cmp);
        (rates.len() >= FEWEST_PEERS).then(|| rates[rates.len() / 2])
    };
    let medians: BTreeMap<_, _> = shapes.iter().map(|shape| (shape.device, ())).collect();
    let medians: BTreeMap<_, _> = medians.into_keys().filter_map(|device| Some((device, median(device)?))).collect();
    let mut slow: Vec<_> = (shapes.iter())
        .filter_map(|shape| {
            let median = *medians.get(&shape.device).filter(|&&median| shape.peak_gflops < FAR_BELOW * median)?;
            // Padding a few channels, such as an image's three, would multiply the work.
            let odd = shape.channels?.into_iter().find(|&size| size > BLOCK && !size.is_multiple_of(BLOCK))?;
            Some((shape, median, odd, shape.time * (1.0 - shape.gflops / median)))
        })
        .collect();
    slow.sort_by(|a, b| b.3.total_cmp(&a.3));
    let gain: f64 = slow.iter().map(|found| found.3).sum();
    let &(worst, median, odd, _) = slow.first().filter(|_| scale.share(gain) >= WORTHWHILE)?;
    let message = format!(
        "{} reaches {} GFLOP/s, where other shapes on this device reach a median of {}, and its size {odd} is no \
         multiple of {BLOCK}.{}",
        worst.name,
        significant(worst.gflops),
        significant(median),
        also(slow[1..].iter().map(|found| found.0.name))
    );
    let advice = format!("Pad that size to {} with zero weights, and measure again.", odd.next_multiple_of(BLOCK));
    let rows: Vec<_> = slow.iter().flat_map(|found| found.0.rows).copied().collect();
    Some(scale.advice(codes::LOW_RATE.raise(message, advice), &rows, Some(gain)))
}

/// From the operators where the model gave them rates, else from the capture's own table of matrix products.
fn shapes<'a>(scale: &Scale<'a>, twins: &'a [Vec<&'a Operator>]) -> Vec<Shape<'a>> {
    let of_twins = |rows: &'a Vec<&'a Operator>| {
        let rate = |row: &Operator| row.efficiency.as_ref().and_then(|it| it.gflops).unwrap_or(0.0);
        let fastest = *rows.iter().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        let efficiency = fastest.efficiency.as_ref().filter(|it| it.intensity.is_none_or(|it| it >= LOW_INTENSITY))?;
        let (gflops, cost) = (efficiency.gflops?, fastest.time_ns.as_ref()?);
        Some(Shape {
            name: fastest.shown_name(),
            device: fastest.device,
            gflops,
            peak_gflops: cost.min.map_or(gflops, |quickest| gflops * cost.mean / quickest.max(1) as f64),
            time: rows.iter().map(|row| scale.typical_cost(row)).sum(),
            channels: efficiency.channels,
            rows,
        })
    };
    if scale.profile.operators.iter().any(|row| row.efficiency.is_some()) {
        return twins.iter().filter_map(of_twins).collect();
    }
    let groups =
        scale.profile.shapes.iter().filter(|group| group.calls >= FEWEST_CALLS && scale.measure == Measure::TimeNs);
    let of_group = |group: &'a crate::report::Group| {
        let (gflops, time) = (group.gflops?, group.time_ns.as_ref()?.per_run);
        // With few rows, reading the weights takes the time, whatever their sizes.
        let channels = group.matmul.as_ref().filter(|it| it.m >= BLOCK).map(|it| [it.k, it.n]);
        Some(Shape { name: &group.name, device: None, gflops, peak_gflops: gflops, time, channels, rows: &[] })
    };
    groups.filter_map(of_group).collect()
}
