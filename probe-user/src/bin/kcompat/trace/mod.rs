//! `kcompat trace`.

mod child;
mod server;
mod signals;
mod sink;

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kcompat_trace::{
    live::table,
    recording::{End, Filter, Record},
    runtime::{self, Settings, Tracer},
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
    sink::ensure_file_is_free(args)?;

    let listener = args.metrics.as_deref().map(server::listen).transpose()?;
    let signals = Signals::catch()?;
    let filter = Filter {
        pids: args.pid.clone(),
        comms: args.comm.clone(),
        devices: args.device.clone(),
    };
    let (mut tracer, start) = Tracer::start(Settings {
        selection: args.probes.selection(),
        filter,
        ring_bytes: args.ring_kib << 10,
        count: args.count,
    })?;
    let mut sink = Sink::open(args)?;
    let announcement = table::announcement(&start);
    sink.write(&Record::Start(start))?;
    if let Some((listener, metrics)) = listener.zip(sink.exposition()) {
        console::note(&format!(
            "metrics are at http://{}/metrics",
            listener.local_addr()?
        ));
        server::serve(listener, metrics);
    }
    console::status(&announcement);
    sink.flush()?;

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
    console::status(&table::summary(&end));
    ensure!(
        !(args.fail_on_loss && end.lost > 0),
        "reads were lost; if the cause is ring-full, raise --ring-kib or narrow the trace with a filter"
    );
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
        tracer.poll(signals.wake_fd(), left, &mut |record| sink.write(&record))?;
        sink.flush()?;
    }
    let end = tracer.finish(&mut |record| sink.write(&record))?;
    sink.flush()?;
    Ok(end)
}
