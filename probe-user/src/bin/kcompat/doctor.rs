//! `kcompat doctor`.

use kcompat::{doctor, report};

use crate::{args::Doctor, output, status::Status};

pub fn run(args: &Doctor) -> Status {
    let diagnosis = doctor::examine(&args.probes.selection());
    let render = |format| report::doctor::render(&diagnosis, format);
    let delivered = output::deliver(&args.output, true, &[], render);
    if diagnosis.is_traceable {
        delivered
    } else {
        delivered.max(Status::No)
    }
}
