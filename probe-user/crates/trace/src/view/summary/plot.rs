//! Values over time, in SVG.

use kcompat_report::html::Html;

use super::tables;
use crate::summary::Summary;

const MOST_PLOTS: usize = 300;

/// The corners of the plotting area, in a box of 400 by 150.
const LEFT: f64 = 8.0;
const RIGHT: f64 = 392.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 118.0;

/// The calls, and each counter that changed; those that were reset come first.
pub fn all(page: &mut Html, summary: &Summary) {
    page.element("h2", "", "Over time").element(
        "p",
        "faint",
        "Times are UTC. A dashed line is a reset.",
    );
    page.open("div", "plots");
    let stretch = tables::duration(summary.timeline.bucket_ns());
    draw(
        page,
        "All calls",
        &format!("in each {stretch}"),
        &summary.timeline.points(),
        &[],
    );
    let mut changing = summary.counters();
    changing.retain(|(_, series)| series.min != series.max || series.resets > 0);
    changing.sort_by_key(|(_, series)| series.resets == 0);
    let plots = changing
        .iter()
        .filter_map(|&(bank, series)| Some((bank, series, series.plot.as_ref()?)));
    let mut drawn = 0;
    for (bank, series, plot) in plots.take(MOST_PLOTS) {
        let [owner, name] = tables::title(bank, series);
        let mut points = [&plot.points[..], &[series.last]].concat();
        points.sort_by_key(|&(time, _)| time);
        draw(
            page,
            &name,
            &format!("{} {owner} {}", bank.host, tables::rate(bank, series)),
            &points,
            &plot.resets,
        );
        drawn += 1;
    }
    page.close();
    if drawn < changing.len() {
        page.element(
            "p",
            "faint",
            &format!(
                "{} more counters changed, and are only in the table.",
                changing.len() - drawn
            ),
        );
    }
}

fn draw(page: &mut Html, title: &str, subtitle: &str, points: &[(u64, u64)], resets: &[u64]) {
    let range = |all: Vec<u64>| {
        (
            all.iter().copied().min().unwrap_or(0),
            all.iter().copied().max().unwrap_or(0),
        )
    };
    let times = range(
        points
            .iter()
            .map(|point| point.0)
            .chain(resets.iter().copied())
            .collect(),
    );
    let values = range(points.iter().map(|point| point.1).collect());
    // Differences are taken first, as a double cannot hold a large counter.
    let share = |at: u64, (least, most): (u64, u64)| {
        if least == most {
            0.5
        } else {
            (at - least) as f64 / (most - least) as f64
        }
    };
    let x = |time| LEFT + (RIGHT - LEFT) * share(time, times);
    let y = |value| BOTTOM - (BOTTOM - TOP) * share(value, values);
    page.open("div", "card item")
        .element("b", "", title)
        .element("small", "", subtitle);
    let label = format!("{title}, from {} to {}", values.0, values.1);
    page.open_with(
        "svg",
        &[
            ("viewBox", "0 0 400 150"),
            ("role", "img"),
            ("aria-label", &label),
        ],
    );
    page.open_with(
        "path",
        &[
            ("class", "axis"),
            (
                "d",
                &format!("M{LEFT} {TOP}H{RIGHT}M{LEFT} {BOTTOM}H{RIGHT}"),
            ),
        ],
    )
    .close();
    for &time in resets {
        page.open_with(
            "path",
            &[
                ("class", "reset"),
                ("d", &format!("M{:.1} {TOP}V{BOTTOM}", x(time))),
            ],
        )
        .close();
    }
    // The line is broken at a reset, where it would show values that never were.
    let runs =
        points.chunk_by(|one, next| !resets.iter().any(|reset| (one.0..next.0).contains(reset)));
    let run = |run: &[(u64, u64)]| {
        run.iter()
            .map(|&(time, value)| format!("{:.1} {:.1}", x(time), y(value)))
            .collect::<Vec<_>>()
            .join("L")
    };
    let line: String = runs.map(|points| format!("M{}h0", run(points))).collect();
    page.open_with("path", &[("class", "line"), ("d", &line)])
        .close();
    let labels = [
        (LEFT, TOP - 5.0, "start", values.1.to_string()),
        (LEFT, BOTTOM + 13.0, "start", values.0.to_string()),
        (LEFT, BOTTOM + 28.0, "start", tables::time(Some(times.0))),
        (
            RIGHT,
            BOTTOM + 28.0,
            "end",
            format!("+{}", tables::duration(times.1 - times.0)),
        ),
    ];
    for (x, y, anchor, text) in labels {
        page.open_with(
            "text",
            &[
                ("x", &x.to_string()),
                ("y", &y.to_string()),
                ("text-anchor", anchor),
            ],
        )
        .text(&text)
        .close();
    }
    page.close().close();
}
