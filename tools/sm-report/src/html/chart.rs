//! The whole fleet over time: how many GPUs were in each state, or how many SMs if there is one GPU.

use std::fmt::Write;

use gputools_stats::fleet::{Bin, GpuHistory};
use maud::{Markup, html};

use super::axis::Axis;
use super::words::{STATES, number};

const HEIGHT: f64 = 210.0;

/// 1, 2 or 5 times a power of ten, which cuts `most` into five parts or fewer.
fn step(most: f64) -> f64 {
    let power = 10f64.powf((most / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| step * 5.0 >= most)
        .unwrap_or(10.0 * power)
}

/// `sms` is how many SMs a GPU has, if that is known.
pub fn draw(axis: &Axis, histories: &[GpuHistory], sms: Option<f64>) -> Markup {
    let gpus: f64 = histories.iter().map(|history| history.share).sum();
    let y = |share: f64| HEIGHT * (1.0 - share.min(1.0));
    let mut outlines: [String; 6] = Default::default();
    let (mut utilization, mut is_joined) = (String::new(), false);
    for (index, (start, end)) in axis.bins().enumerate() {
        let mut all = Bin::default();
        for (bin, history) in histories
            .iter()
            .filter_map(|history| Some((history.bins.get(index)?, history)))
        {
            all.add(bin, history.share as f32);
        }
        let working = all.chosen - all.idle;
        let tops = [
            all.active,
            working - all.without_sms,
            working,
            working + all.held_idle,
            all.chosen,
            all.covered,
        ];
        let level = |millis: f32| y(f64::from(millis) / (end - start) as f64 / gpus);
        let (left, right) = (axis.x(start), axis.x(end));
        for (outline, top) in outlines.iter_mut().zip(tops) {
            let _ = write!(outline, "V{:.1}H{right:.1}", level(top));
        }
        let is_known = all.with_utilization > 0.0;
        if is_known {
            let (command, level) = (if is_joined { 'L' } else { 'M' }, level(all.utilization));
            let _ = write!(utilization, "{command}{left:.1} {level:.1}H{right:.1}");
        }
        is_joined = is_known;
    }
    let (most, unit) = match (histories, sms) {
        ([_], Some(sms)) => (sms, "SMs"),
        ([_], None) => (100.0, "% of the time"),
        _ => (gpus, "GPUs"),
    };
    let step = step(most);
    let counts = (0..=5).map(|index| f64::from(index) * step);
    let shapes = html! {
        // Each lies in front of the next higher one.
        @for (outline, (class, _)) in outlines.iter().zip(STATES).rev() {
            path class=(class) d=(format!("M0 {HEIGHT}{outline}V{HEIGHT}Z")) {}
        }
        path.utilization d=(utilization) {}
    };
    let labels = html! {
        @for count in counts.filter(|&count| count <= most * 1.001) {
            @let y = y(count / most).round();
            path.tick d=(format!("M0 {y}h-5")) {}
            text.end x="-8" y=(y + 4.0) { (number(count, (-step.log10()).ceil() as u8)) }
        }
        text.middle.unit transform=(format!("translate(-56 {}) rotate(-90)", HEIGHT / 2.0)) { (unit) }
    };
    axis.plot(
        &format!("{unit} in each state, over time"),
        HEIGHT,
        shapes,
        labels,
    )
}
