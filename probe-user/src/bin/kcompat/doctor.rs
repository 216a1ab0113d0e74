//! `kcompat doctor`.

use anyhow::Result;
use kcompat_report::View as _;
use kcompat_trace::doctor;

use crate::{args::Doctor, output, status::Status};

pub fn run(args: &Doctor) -> Result<Status> {
    output::refuse_to_overwrite(&args.output, &[])?;
    let diagnosis = doctor::examine(&args.probes.selection());
    let render = |format| diagnosis.render(format);
    let delivered = output::deliver(&args.output, true, &[], render);
    Ok(if diagnosis.is_traceable {
        delivered
    } else {
        delivered.max(Status::Failure)
    })
}
