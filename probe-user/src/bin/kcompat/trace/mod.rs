//! `kcompat trace`.

mod child;
mod recording;
mod server;
pub mod signals;
mod sink;

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kcompat_trace::{
    live::table,
    recording::{End, Record},
    runtime::{self, Tracer},
};

use self::{child::Child, signals::Signals, sink::Sink};
use crate::{
    args::{Trace, TraceFormat},
    console,
    status::wrapper,
};

/// Runs the trace, and returns the exit status.
pub fn run(args: &Trace) -> Result<u8> {
    runtime::require_privileges()?;
    runtime::require_no_lockdown()?;
    recording::ensure_file_is_free(args)?;

    let listener = args.metrics.as_deref().map(server::listen).transpose()?;
    let signals = Signals::catch()?;
    let mut settings = args.scope.settings();
    (settings.filter.only, settings.count) = (args.only.clone(), args.count);
    let (mut tracer, start) = Tracer::start(settings)?;
    let mut sink = Sink::open(args, &start)?;
    let announcement = table::announcement(&start);
    sink.write(Record::Start(start))?;
    sink.flush()?;
    if let Some((listener, metrics)) = listener.zip(sink.exposition()) {
        console::note(&format!(
            "metrics are at http://{}/metrics",
            listener.local_addr()?
        ));
        server::serve(listener, metrics);
    }
    console::status(&announcement);

    let (mut child, mut status) = (None, 0);
    if let Some((program, arguments)) = args.command.split_first() {
        match Child::spawn(
            program,
            arguments,
            sink::printed_format(args) == Some(TraceFormat::Jsonl),
        ) {
            Ok(started) => child = Some(started),
            Err(error) => {
                console::error(&format!("cannot run {}: {error}", program.display()));
                status = if error.kind() == ErrorKind::NotFound {
                    wrapper::NOT_FOUND
                } else {
                    wrapper::CANNOT_RUN
                };
            }
        }
    }
    let limit = if status == 0 {
        args.duration.unwrap_or(Duration::MAX)
    } else {
        Duration::ZERO
    };
    let recorded = record(&mut tracer, &mut sink, &signals, child.as_mut(), limit);
    if let Some(child) = child {
        status = child.finish(signals.stop_request())?;
    }

    let end = recorded?;
    let blind_spots = sink.blind_spots();
    if sink.is_filtered_to_nothing() {
        console::warning("no call passed the filters");
    }
    console::status(&table::summary(&end));
    if args.fail_on_loss {
        ensure!(blind_spots.is_empty(), "{}", blind_spots.join("\n"));
        ensure!(
            end.lost == 0,
            "reads were lost; if the cause is ring-full, raise --ring-kib or narrow the trace with a filter"
        );
    } else {
        blind_spots
            .iter()
            .for_each(|message| console::warning(message));
    }
    Ok(status)
}

fn record(
    tracer: &mut Tracer,
    sink: &mut Sink,
    signals: &Signals,
    mut child: Option<&mut Child>,
    limit: Duration,
) -> Result<End> {
    let begun = Instant::now();
    while signals.stop_request().is_none()
        && !child.as_mut().is_some_and(|child| child.has_ended())
        && !tracer.is_done()
        && !sink.is_closed()
        && let Some(left) = limit.checked_sub(begun.elapsed())
    {
        tracer.poll(signals.wake_fd(), left, &mut |record| sink.write(record))?;
        sink.flush()?;
    }
    let end = tracer.finish(&mut |record| sink.write(record))?;
    sink.close(end)
}
