//! `kcompat top`.

mod screen;

use std::{
    io::{self, IsTerminal as _},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kcompat_trace::{
    live::top::Top,
    runtime::{self, Tracer},
};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
};

use self::screen::Screen;
use crate::{args, status::Status, trace::signals::Signals};

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a key may wait to be noticed.
const KEY_INTERVAL: Duration = Duration::from_millis(50);
const PAGE_ROWS: isize = 10;

pub fn run(args: &args::Top) -> Result<Status> {
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; for a pipe or a file, use `kcompat trace`"
    );
    runtime::require_privileges()?;
    runtime::require_no_lockdown()?;
    let signals = Signals::catch()?;
    let (mut tracer, start) = Tracer::start(args.scope.settings())?;
    let mut top = Top::new(start, Instant::now());

    let watched = (ratatui::try_init().map_err(Into::into))
        .and_then(|mut terminal| watch(&mut terminal, &mut tracer, &mut top, &signals));
    // This fails if the terminal has hung up, and then there is nothing to restore.
    let _ = ratatui::try_restore();
    watched.map(|()| Status::Success)
}

fn watch(
    terminal: &mut DefaultTerminal,
    tracer: &mut Tracer,
    top: &mut Top,
    signals: &Signals,
) -> Result<()> {
    let (mut screen, mut next_refresh) = (Screen::default(), Instant::now());
    while signals.stop_request().is_none() {
        let now = Instant::now();
        let mut has_changed = now >= next_refresh;
        if has_changed {
            next_refresh = now + REFRESH_INTERVAL;
            screen.refresh(top, now);
        }
        while event::poll(Duration::ZERO)? {
            has_changed = true;
            let Event::Key(key) = event::read()? else {
                continue;
            };
            match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Tab => screen.select_next(),
                KeyCode::Enter => screen.toggle_zoom(),
                KeyCode::Up | KeyCode::Char('k') => screen.scroll(-1),
                KeyCode::Down | KeyCode::Char('j') => screen.scroll(1),
                KeyCode::PageUp => screen.scroll(-PAGE_ROWS),
                KeyCode::PageDown => screen.scroll(PAGE_ROWS),
                _ => {}
            }
        }
        if has_changed {
            terminal.draw(|frame| screen.draw(frame))?;
        }
        tracer.poll(signals.wake_fd(), KEY_INTERVAL, &mut |record| {
            top.add(&record);
            Ok(())
        })?;
    }
    Ok(())
}
