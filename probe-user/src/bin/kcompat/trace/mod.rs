//! `kcompat trace`.

mod child;
mod signals;
mod sink;

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use kcompat::{
    check::{self, Verdict},
    plan::Plan,
    report,
    trace::{self, End, Filter, Settings, Tracer},
};

use self::{child::Child, signals::Signals, sink::Sink};
use crate::{
    args::{Trace, TraceFormat},
    console,
    sources::{self, Otherwise},
    status::wrapper,
};

/// Traces, and gives the exit status.
pub fn run(args: &Trace) -> Result<u8> {
    trace::require_privileges()?;
    sink::refuse_to_overwrite(args)?;
    let plans = plan_for_host(args)?;

    let signals = Signals::catch()?;
    let filter = Filter {
        pids: args.pid.clone(),
        comms: args.comm.clone(),
        devices: args.device.clone(),
    };
    let (tracer, start) = Tracer::start(
        &plans,
        Settings {
            filter,
            ring_bytes: args.ring_kib << 10,
            count: args.count,
        },
    )?;
    let mut sink = Sink::open(args)?;
    let hooks: usize = plans.iter().map(|plan| plan.hooks.len()).sum();
    let probes: Vec<_> = plans.iter().map(|plan| plan.probe.name()).collect();
    console::status(&format!("tracing {} with {hooks} hooks", probes.join(", ")));
    sink.write(&start)?;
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
    let recorded = record(tracer, &mut sink, &signals, child.as_mut(), limit);
    if let Some(child) = child {
        status = child.finish(signals.stop_request())?;
    }

    let end = recorded?;
    console::status(&report::trace::summary(&end));
    ensure!(
        !(args.fail_on_loss && end.lost > 0),
        "reads were lost; if the cause is ring-full, raise --ring-kib or narrow the trace with a filter"
    );
    Ok(status)
}

/// The plans that `check --builtin` gives for this kernel.
///
/// Where evidence is missing the kernel itself gets to decide, when the hooks are attached.
fn plan_for_host(args: &Trace) -> Result<Vec<Plan>> {
    let mut set = sources::open(&[], Otherwise::Host);
    let Some(host) = set.kernels.first() else {
        return Err(set.problems.remove(0));
    };
    let outcomes = check::builtin(host, &args.probes.chosen(), args.probes.options());
    for problem in host.problems() {
        console::note(&format!("{problem:#}"));
    }
    for outcome in &outcomes {
        let probe = outcome.plan.probe.name();
        let reasons = outcome.findings.iter().map(|finding| {
            (
                finding.verdict,
                format!("{}; {}", finding.message, finding.help),
            )
        });
        if outcome.verdict == Verdict::Fail {
            let reasons: Vec<_> = reasons.map(|(_, reason)| reason).collect();
            bail!("the {probe} probe cannot work here: {}", reasons.join("\n"));
        }
        for (verdict, reason) in reasons {
            match verdict {
                Verdict::Warn => console::note(&format!("{probe}: {reason}")),
                _ => log::info!("{probe}: {reason}"),
            }
        }
    }
    Ok(outcomes.into_iter().map(|outcome| outcome.plan).collect())
}

fn record(
    mut tracer: Tracer,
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
