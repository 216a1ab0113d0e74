//! Lays the panes of `top` out on the terminal.

use std::time::Instant;

use kcompat_report::escape_controls;
use kcompat_trace::live::top::{Pane, Top};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize as _,
    text::{Line, Span, Text},
    widgets::{Block, Borders},
};

const KEYS: &str = "q quit   Tab next table   Enter zoom   Up/Down scroll";
/// A pane's title and its header.
const HEADING_ROWS: usize = 2;
/// A longer cell is cut, except in the last column.
const MAX_COLUMN_WIDTH: usize = 44;

#[derive(Default)]
pub struct Screen {
    status: String,
    warnings: Vec<String>,
    panes: Vec<Pane>,
    selected: usize,
    /// The first row that the selected pane shows.
    first_row: usize,
    /// Whether the selected pane is shown alone.
    is_zoomed: bool,
}

impl Screen {
    pub fn refresh(&mut self, top: &mut Top, now: Instant) {
        (self.status, self.warnings) = (top.status(), top.warnings());
        self.panes = top.panes(now).into();
        self.scroll(0);
    }

    pub fn select_next(&mut self) {
        (self.selected, self.first_row) = ((self.selected + 1) % self.panes.len(), 0);
    }

    pub fn toggle_zoom(&mut self) {
        self.is_zoomed = !self.is_zoomed;
    }

    pub fn scroll(&mut self, rows: isize) {
        let last_row = self.panes[self.selected].rows.len().saturating_sub(1);
        self.first_row = self.first_row.saturating_add_signed(rows).min(last_row);
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let warnings = self
            .warnings
            .iter()
            .map(|warning| Line::raw(escape_controls(warning)).red());
        let status = Line::raw(escape_controls(&self.status)).bold();
        let head = Text::from_iter([status].into_iter().chain(warnings));
        let heights = [
            Constraint::Length(head.height() as u16),
            Constraint::Fill(1),
            Constraint::Length(1),
        ];
        let [head_area, body, foot] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(head, head_area);
        frame.render_widget(KEYS.dim(), foot);
        if self.is_zoomed {
            return self.draw_pane(frame, self.selected, body);
        }
        let wanted: Vec<_> = self
            .panes
            .iter()
            .map(|pane| HEADING_ROWS + pane.rows.len())
            .collect();
        let areas = Layout::vertical(share(body.height, &wanted)).split(body);
        for (index, &area) in areas.iter().enumerate() {
            self.draw_pane(frame, index, area);
        }
    }

    fn draw_pane(&self, frame: &mut Frame<'_>, index: usize, area: Rect) {
        let (pane, is_selected) = (&self.panes[index], index == self.selected);
        let title = Span::raw(format!(" {} ({}) ", pane.title, pane.rows.len())).bold();
        let block = Block::new().borders(Borders::TOP);
        let block = block.title(if is_selected { title.reversed() } else { title });
        let mut rest = block.inner(area);
        frame.render_widget(block, area);

        let rows = pane
            .rows
            .iter()
            .skip(if is_selected { self.first_row } else { 0 });
        let rows: Vec<_> = rows.take(rest.height.into()).collect();
        // Columns keep their widths, and those that do not fit fall off the right edge.
        for (column, &name) in pane.header.iter().enumerate() {
            let cells = rows
                .iter()
                .map(|row| Line::raw(escape_controls(&row[column])));
            let text = Text::from_iter([Line::raw(name).dim()].into_iter().chain(cells));
            let is_last = column + 1 == pane.header.len();
            let width = if is_last {
                rest.width
            } else {
                text.width().min(MAX_COLUMN_WIDTH) as u16
            };
            frame.render_widget(
                text,
                Rect {
                    width: width.min(rest.width),
                    ..rest
                },
            );
            let step = width.saturating_add(2).min(rest.width);
            (rest.x, rest.width) = (rest.x + step, rest.width - step);
        }
    }
}

/// Shares `height` out evenly, except that no pane gets more than it wants.
fn share(height: u16, wanted: &[usize]) -> Vec<u16> {
    let mut heights = vec![0; wanted.len()];
    for _ in 0..height {
        let growing = heights
            .iter_mut()
            .zip(wanted)
            .filter(|(has, wants)| usize::from(**has) < **wants);
        if let Some((lowest, _)) = growing.min_by_key(|(has, _)| **has) {
            *lowest += 1;
        }
    }
    heights
}
