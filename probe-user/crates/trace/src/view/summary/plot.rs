//! Plots of calls and counters over time, in SVG.

use kcompat_report::escape_controls;
use maud::{Markup, html};

use super::{tables, units};
use crate::summary::{CounterGroup, Series, Summary};

const MAX_PLOTS: usize = 300;

const VIEW_BOX: &str = "0 0 400 150";
/// The edges of the plotting area within [`VIEW_BOX`].
const LEFT: f64 = 8.0;
const RIGHT: f64 = 392.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 118.0;

/// Draws the calls, then each counter that changed, starting with those that were reset.
pub fn draw_all(summary: &Summary) -> Markup {
    let mut changed = summary.counters();
    changed.retain(|(_, series)| series.min != series.max || series.resets > 0);
    changed.sort_by_key(|(_, series)| series.resets == 0);
    let plots: Vec<_> = changed
        .iter()
        .filter_map(|&(group, series)| draw_counter(group, series))
        .take(MAX_PLOTS)
        .collect();
    let omitted = changed.len() - plots.len();
    let bucket = format!("in each {}", units::duration(summary.timeline.bucket_ns()));
    html! {
        h2 { "Over time" }
        p.faint { "Times are UTC. A dashed line is a reset." }
        div.plots {
            (draw("All calls", &bucket, &summary.timeline.points(), &[]))
            @for plot in plots { "\n" (plot) }
        }
        @if omitted > 0 {
            p.faint { (omitted) " more counters changed, and are only in the table." }
        }
    }
}

/// Returns `None` if the summary kept no points for the counter.
fn draw_counter(group: &CounterGroup, series: &Series) -> Option<Markup> {
    let plot = series.plot.as_ref()?;
    let mut points = [&plot.points[..], &[series.last]].concat();
    points.sort_by_key(|&(time, _)| time);
    let (owner, rate) = (tables::owner(group), tables::rate(group, series));
    let subtitle = format!("{} {owner} {rate}", group.host);
    let name = tables::counter_name(group, series);
    Some(draw(&name, &subtitle, &points, &plot.resets))
}

/// The range of the numbers on one axis.
struct Axis {
    min: u64,
    max: u64,
}

impl Axis {
    fn of(numbers: impl Iterator<Item = u64> + Clone) -> Self {
        Self {
            min: numbers.clone().min().unwrap_or(0),
            max: numbers.max().unwrap_or(0),
        }
    }

    /// Returns how far along the axis `number` is, from 0 to 1.
    fn fraction(&self, number: u64) -> f64 {
        if self.min == self.max {
            return 0.5;
        }
        // Subtract first, since an `f64` cannot hold a large counter exactly.
        (number - self.min) as f64 / (self.max - self.min) as f64
    }
}

/// Draws `points`, each a time and a value, with a dashed line at each time in `resets`.
fn draw(title: &str, subtitle: &str, points: &[(u64, u64)], resets: &[u64]) -> Markup {
    let times = Axis::of(
        points
            .iter()
            .map(|&(time, _)| time)
            .chain(resets.iter().copied()),
    );
    let values = Axis::of(points.iter().map(|&(_, value)| value));
    let x = |time| LEFT + (RIGHT - LEFT) * times.fraction(time);
    let y = |value| BOTTOM - (BOTTOM - TOP) * values.fraction(value);
    let subpath = |points: &[(u64, u64)]| {
        let coordinates: Vec<_> = points
            .iter()
            .map(|&(time, value)| format!("{:.1} {:.1}", x(time), y(value)))
            .collect();
        // `h0` makes a single point visible.
        format!("M{}h0", coordinates.join("L"))
    };
    // A line across a reset would show values that the counter never had.
    let line: String = points
        .chunk_by(|(from, _), (to, _)| !resets.iter().any(|reset| (from..to).contains(&reset)))
        .map(subpath)
        .collect();
    let title = escape_controls(title);
    let description = format!("{title}, from {} to {}", values.min, values.max);
    html! {
        div.card.item {
            b { (title) }
            small { (escape_controls(subtitle)) }
            svg viewBox=(VIEW_BOX) role="img" aria-label=(description) {
                path.axis d=(format!("M{LEFT} {TOP}H{RIGHT}M{LEFT} {BOTTOM}H{RIGHT}")) {}
                @for &time in resets {
                    path.reset d=(format!("M{:.1} {TOP}V{BOTTOM}", x(time))) {}
                }
                path.line d=(line) {}
                text x=(LEFT) y=(TOP - 5.0) { (values.max) }
                text x=(LEFT) y=(BOTTOM + 13.0) { (values.min) }
                text x=(LEFT) y=(BOTTOM + 28.0) { (units::time(Some(times.min))) }
                text x=(RIGHT) y=(BOTTOM + 28.0) text-anchor="end" {
                    "+" (units::duration(times.max - times.min))
                }
            }
        }
    }
}
