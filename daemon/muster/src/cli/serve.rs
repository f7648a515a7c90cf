//! `muster serve`, and where the error goes that ends it.

use std::{path::Path, process::ExitCode};

use crate::{
    config, daemon,
    error::chain,
    journal::{Journal, MessageId},
    listeners::ListenError,
    net::PortError,
    render,
};

pub async fn run(config_path: &Path, verbose: bool) -> anyhow::Result<ExitCode> {
    let journal = Journal::open(verbose)?;
    match serve(config_path).await {
        Ok(()) => Ok(ExitCode::SUCCESS),
        // journald would take standard error for information, and a line at a time.
        Err(error) if journal.is_journald() => {
            log(&error);
            Ok(ExitCode::FAILURE)
        }
        Err(error) => Err(error),
    }
}

async fn serve(config_path: &Path) -> anyhow::Result<()> {
    let config = config::load(config_path)?;
    render::check_quickly(&config)?;
    daemon::serve(config).await
}

fn log(error: &anyhow::Error) {
    let cause = chain(error.as_ref());
    let is_port_taken = matches!(error.downcast_ref(), Some(ListenError::PortTaken { .. }))
        || matches!(error.downcast_ref(), Some(PortError::Taken(..)));
    let id = if is_port_taken { MessageId::PortTaken } else { MessageId::CannotRun };
    if cause.contains('\n') || error.is::<config::Problems>() || error.is::<render::Mistakes>() {
        tracing::error!(%id, details = cause, "cannot start with this configuration:");
    } else {
        tracing::error!(%id, "{cause}");
    }
}
