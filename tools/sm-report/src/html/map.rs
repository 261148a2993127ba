//! Each GPU or host over time, as a picture with a pixel for each bin: shapes would take megabytes.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use gputools_core::{Error, Result};
use gputools_stats::fleet::{Bin, GpuHistory};
use maud::{Markup, html};

use super::axis::{Axis, PLOT};
use super::words::name;

/// The picture's width. Held-idle time has a stripe at every fourth pixel, so that it shows without colour too.
const PIXELS: usize = PLOT as usize;
/// The rows of pixels that a band has, with the white one that ends it.
const BAND_ROWS: usize = 14;
/// With more GPUs, a band is a host, and the worst come first.
const MOST_GPUS: usize = 64;
const MOST_BANDS: usize = 150;

/// The colours of page.css, in this order: transparent for an outage, idle, left out, the two of held
/// idle, SM activity from low to high, and utilization from low to high. Utilization is grey, so that
/// it is not mistaken for SM activity.
#[rustfmt::skip]
const PALETTE: [[u8; 3]; 14] = [
    [255, 255, 255], [238, 238, 238], [216, 208, 184], [240, 160, 32], [150, 80, 0],
    [176, 206, 234], [126, 174, 216], [74, 140, 198], [32, 100, 168], [8, 58, 122],
    [190, 182, 198], [142, 130, 153], [88, 76, 102],
    [255, 255, 255],
];
const LEAST_ACTIVE: u8 = 5;
const LEAST_BUSY: u8 = 10;
const WHITE: u8 = 13;

/// The colour of the state that held for most of a bin's `millis`.
fn colour(bin: &Bin, millis: f32, is_stripe: bool) -> u8 {
    match bin {
        _ if bin.covered < millis / 2.0 => 0,
        _ if bin.chosen < bin.covered / 2.0 => 2,
        _ if bin.held_idle >= bin.chosen / 2.0 => 3 + u8::from(is_stripe),
        _ if bin.idle > bin.chosen / 2.0 => 1,
        _ if bin.without_sms > (bin.chosen - bin.idle) / 2.0 => {
            LEAST_BUSY + ((3.0 * bin.busy / (bin.without_sms + bin.idle)) as u8).min(2)
        }
        _ => LEAST_ACTIVE + ((5.0 * bin.active / (bin.chosen - bin.without_sms)) as u8).min(4),
    }
}

/// Each column of a band stacks the colours of its GPUs.
fn picture(axis: &Axis, bands: &[&[GpuHistory]]) -> Result<Vec<u8>, png::EncodingError> {
    let (bins, (start, end)) = (Vec::from_iter(axis.bins()), axis.span);
    let column = |x: usize| {
        let time = start + ((end - start) as f64 * (x as f64 + 0.5) / PIXELS as f64) as u64;
        let index = bins.partition_point(|&(_, end)| end <= time);
        (
            index,
            bins.get(index)
                .map_or(1.0, |(start, end)| (end - start) as f32),
            x.is_multiple_of(4),
        )
    };
    let columns: Vec<_> = (0..PIXELS).map(column).collect();
    let mut pixels = Vec::new();
    for band in bands {
        let stack = |&(index, millis, is_stripe): &(usize, f32, bool)| {
            let bins = band.iter().filter_map(|history| history.bins.get(index));
            let mut colours: Vec<_> = bins.map(|bin| colour(bin, millis, is_stripe)).collect();
            colours.sort_unstable();
            colours
        };
        let stacks: Vec<_> = columns.iter().map(stack).collect();
        for row in 0..BAND_ROWS - 1 {
            let position = (2 * row + 1) * band.len() / (2 * (BAND_ROWS - 1));
            pixels.extend(stacks.iter().map(|stack| stack.get(position).unwrap_or(&0)));
        }
        pixels.extend([WHITE; PIXELS]);
    }
    let mut bytes = Vec::new();
    let mut encoder =
        png::Encoder::new(&mut bytes, PIXELS as u32, (bands.len() * BAND_ROWS) as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(PALETTE.as_flattened());
    encoder.set_trns(&[0]);
    encoder.set_filter(png::Filter::NoFilter);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(bytes)
}

fn scale(title: &str, colours: Range<u8>) -> Markup {
    let bound = |index: usize| (100.0 * index as f64 / colours.len() as f64).round();
    html! {
        p.legend {
            span { (title) }
            @for (index, [red, green, blue]) in PALETTE.iter().take(colours.end.into()).skip(colours.start.into()).enumerate() {
                span {
                    svg viewBox="0 0 14 14" { rect width="14" height="14" fill=(format!("rgb({red},{green},{blue})")) {} }
                    (bound(index)) "\u{2013}" (bound(index + 1)) "%"
                }
            }
        }
    }
}

/// `sm_coverage` is the share of the time that has SM activity.
fn scales(sm_coverage: f64) -> Markup {
    html! {
        @if sm_coverage > 0.0 { (scale("SMs at work:", LEAST_ACTIVE..LEAST_BUSY)) }
        @if sm_coverage < 1.0 { (scale("Utilization, where SM use is unknown:", LEAST_BUSY..WHITE)) }
    }
}

/// The time that some GPUs were held idle, and the time that they did no work for any reason.
fn waste(band: &[GpuHistory]) -> (f32, f32) {
    let mut all = Bin::default();
    for history in band {
        history
            .bins
            .iter()
            .for_each(|bin| all.add(bin, history.share as f32));
    }
    (all.held_idle, all.idle)
}

/// `states` is the legend of all that is not work.
pub fn section(
    axis: &Axis,
    histories: &[GpuHistory],
    sm_coverage: f64,
    states: Markup,
) -> Result<Markup> {
    let is_large = histories.len() > MOST_GPUS;
    let is_by_host = is_large
        && histories.first().map(|history| &history.host)
            != histories.last().map(|history| &history.host);
    let bands = histories.chunk_by(|a, b| is_by_host && a.host == b.host);
    let mut bands: Vec<_> = bands.map(|band| (waste(band), band)).collect();
    if is_large {
        bands.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
    }
    let (count, noun) = (bands.len(), if is_by_host { "host" } else { "GPU" });
    let worst = match bands.first() {
        Some(((0.0, _), _)) => "idle",
        _ => "held idle",
    };
    let bands: Vec<_> = bands
        .into_iter()
        .take(MOST_BANDS)
        .map(|(_, band)| band)
        .collect();
    let picture = picture(axis, &bands)
        .map_err(|error| Error::failed(format!("cannot draw the map: {error}")))?;
    let band_height = BAND_ROWS * if count <= 8 { 2 } else { 1 };
    let height = (bands.len() * band_height) as f64;
    let shapes = html! {
        image width=(PLOT) height=(height) preserveAspectRatio="none"
            href=(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture))) {}
    };
    let labels = html! {
        @for (index, history) in bands.iter().filter_map(|band| band.first()).enumerate() {
            text.end.name x="-4" y=(index * band_height + band_height / 2 + 3) {
                @if is_by_host { (name(&history.host, 16)) } @else { (name(&history.host, 12)) " " (name(&history.gpu, 12)) }
            }
        }
    };
    Ok(html! {
        section {
            h2 { "Each " (noun) @if is_large { ", the longest " (worst) " first" } }
            (scales(sm_coverage))
            (states)
            (axis.plot(&format!("The state of each {noun}, over time"), height, shapes, labels))
            @if count > bands.len() { p.note { (count - bands.len()) " more " (noun) "s are not shown." } }
        }
    })
}
