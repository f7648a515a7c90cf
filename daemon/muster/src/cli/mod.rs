//! The command line.

mod arguments;
mod backup;
mod client;
mod cluster;
mod dhcp_config;
mod doctor;
mod events;
mod explain;
mod face;
mod image;
mod init;
mod ipxe;
mod local;
mod logs;
mod machines;
mod manual;
mod output;
mod owner;
mod power;
mod questions;
mod reload;
mod replace;
mod roster;
mod selection;
mod serve;
mod ssh;
mod vm;
mod wait;

use std::{io::IsTerminal, path::Path, process::ExitCode};

use arguments::{Arguments, Command, Document, ImageCommand, MachineCommand, OneBoot, ResumePoint};
use clap::Parser;
use client::Client;

use crate::{config, error::chain};

pub fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but one crypto library serves TLS and SSH")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = match command {
        Command::Serve { .. } => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    }
    .enable_all()
    .build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(&config, command));
        // Everything acknowledged is stored, so nothing is worth waiting for.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| report(&error))
}

async fn run(config_path: &Path, command: Command) -> anyhow::Result<ExitCode> {
    let server = || config::locate_daemon(config_path);
    let client = || server().map(|server| Client::new(server.socket));
    match command {
        Command::Serve { verbose } => return serve::run(config_path, verbose).await,
        Command::Reload => reload::reload(client()).await?,
        Command::Init(flags) => init::run(config_path, flags).await?,
        Command::Backup { file } => backup::backup(config_path, &file)?,
        Command::Restore { file } => backup::restore(config_path, &file)?,
        Command::Check => local::check(config_path)?,
        Command::Doctor(format) => return doctor::run(config_path, format).await,
        Command::Render { name, document: Document::Guestinfo } => local::guestinfo(config_path, &name).await?,
        Command::Render { name, document } => local::render(config_path, &name, document)?,
        Command::DhcpConfig(wanted) => dhcp_config::print(config_path, wanted).await?,
        Command::Image(ImageCommand::List(format)) => image::list(config_path, format)?,
        Command::Image(ImageCommand::Pull { names, arch }) => image::pull(config_path, &names, arch).await?,
        Command::Image(ImageCommand::Remove { names }) => image::remove(config_path, &names)?,
        Command::Image(ImageCommand::Ramdisk { kernel_version, output }) => {
            local::build_ramdisk(config_path, kernel_version, output)?;
        }
        Command::Completions { shell } => manual::print_completions(shell)?,
        Command::Manual { dir } => manual::write_pages(&dir)?,
        Command::Ipxe(command) => ipxe::run(config_path, command).await?,
        Command::Explain { subject, format } => explain::explain(&client()?, &subject, format).await?,
        Command::Networks(format) => explain::networks(&client()?, format).await?,
        Command::Machine(MachineCommand::List(format)) => machines::list(&client()?, format).await?,
        Command::Machine(MachineCommand::Show { name, format }) => machines::show(&client()?, &name, format).await?,
        Command::Machine(MachineCommand::Add(addition)) => roster::add(&client()?, addition).await?,
        Command::Machine(MachineCommand::Remove { name }) => roster::remove(&client()?, &name).await?,
        Command::Machine(MachineCommand::Replace(wanted)) => {
            return replace::replace(config_path, &client()?, wanted).await;
        }
        Command::Cluster(command) => cluster::run(config_path, || Ok(client()?), command).await?,
        Command::Redfish(command) => face::run(&client()?, command).await?,
        Command::Leases(format) => machines::leases(&client()?, format).await?,
        Command::Install { names, wipe, hold, dry_run, force, no_power } => {
            let action = format!("install?wipe={wipe}&hold={hold}&dry_run={dry_run}&force={force}&no_power={no_power}");
            return machines::command(&client()?, &names, &action).await;
        }
        Command::Power(wanted) => return power::run(client()?, wanted).await,
        Command::Vm(command) => return vm::run(client()?, command).await,
        Command::Boot { names, once: OneBoot::Rescue } => return machines::command(&client()?, &names, "rescue").await,
        Command::Cancel { names } => return machines::command(&client()?, &names, "cancel").await,
        Command::Resume { names, from, accept_new_key } => {
            let action = match from {
                None => "resume?",
                Some(ResumePoint::Setup) => "resume?from=setup&",
                Some(ResumePoint::Join) => "resume?from=join&",
            };
            return machines::command(&client()?, &names, &format!("{action}accept_new_key={accept_new_key}")).await;
        }
        Command::Logs { name, step, format } => logs::print(&client()?, &name, step.as_ref(), format).await?,
        Command::Wait { names, goal, timeout } => wait::wait(&client()?, &names, goal, timeout).await?,
        Command::Events { name, follow, format } => events::print(&client()?, name.as_ref(), follow, format).await?,
        Command::Ssh { name, command } => return ssh::log_in(&server()?, &name, &command).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<output::ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    match error.downcast_ref::<config::Problems>() {
        Some(problems) => {
            let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            eprintln!("{}", problems.render(colour).trim_end());
        }
        None if error.is::<crate::render::Mistakes>() => eprintln!("{error}"),
        None => eprintln!("muster: {}", chain(error.as_ref())),
    }
    ExitCode::FAILURE
}
