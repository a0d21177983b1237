//! Serves one control connection.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use septum_jail::Stdio;

use super::{Cause, Shared, command, spawn};
use crate::control::protocol::{Call, Json, Reply, ToClient};
use crate::error::{Error, Result};
use crate::limits::Watchdog;

pub(super) fn serve(shared: Arc<Shared>, client: ToClient) -> Result<()> {
    spawn(move || {
        converse(&shared, client);
        // A command that kills its shepherd ends the conversation, and may leave processes behind.
        if let Some(due) = shared.monitor.due() {
            let run = Arc::downgrade(&shared);
            drop(shared);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            run.upgrade().inspect(Shared::start_monitor);
        }
    })
}

fn converse(shared: &Arc<Shared>, client: ToClient) {
    while let Ok((Json(call), mut slots)) = client.receive() {
        let mut descriptor = None;
        let reply = match call {
            Call::Exec { launch, umask, foreground } => {
                let stdio = Stdio::from_slots(&mut slots);
                match command::serve(shared, &client, launch, stdio, umask, foreground) {
                    Ok(()) => return,
                    Err(error) => Err(error),
                }
            }
            Call::Stop => {
                shared.mourners.lock().push(client);
                if shared.stays_up {
                    shared.check_last_step();
                }
                return shared.end(Cause::Stopped);
            }
            Call::OpenPty => shared.jail.open_pty().map_err(Error::from).map(|master| {
                descriptor = Some(master);
                Reply::Done
            }),
            Call::Authority(call) => {
                shared.authority.handle(call).map(Reply::Authority).map_err(Error::Refused)
            }
            Call::Pause => shared.pause().map(|()| Reply::Done),
            Call::Resume => shared.resume().map(|()| Reply::Done),
            Call::Usage => Ok(Reply::Usage(Watchdog::usage(&shared.jail, &shared.limits))),
            Call::FinishStep => shared.finish_step().map(|report| Reply::Step(report.into())),
            Call::Job(_) | Call::Answer { .. } | Call::Takeover { .. } | Call::Drain => {
                Err(Error::Refused("no command runs on this connection".into()))
            }
        };
        let reply = reply.unwrap_or_else(|error| Reply::Failed(error.chain()));
        if client.send_with(&Json(reply), &[descriptor.as_ref().map(AsFd::as_fd)]).is_err() {
            return;
        }
    }
}
