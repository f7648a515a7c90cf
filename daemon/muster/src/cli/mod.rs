//! The command line.

mod arguments;
mod backup;
mod board;
mod client;
mod cluster;
mod completion;
mod dhcp_config;
mod doctor;
mod events;
mod examples;
mod explain;
mod face;
mod image;
mod import;
mod init;
mod ipxe;
mod leases;
mod local;
mod logs;
mod machines;
mod manual;
mod orders;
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
mod token;
mod vm;
mod wait;

use std::{io::IsTerminal, path::Path, process::ExitCode};

use arguments::{Arguments, Command, ImageCommand, MachineCommand, OneBoot, ResumePoint};
use client::Client;

use crate::{config, error::chain, preview::Document};

pub fn main() -> ExitCode {
    completion::answer_the_shell();
    let Arguments { config, json, command } = arguments::parse();
    if json {
        output::speak_json();
    }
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
        result.and_then(|exit| output::finish().map(|()| exit))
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
        Command::Doctor => return doctor::run(config_path).await,
        Command::Render { name, document: Document::Guestinfo } => local::guestinfo(config_path, &name).await?,
        Command::Render { name, document } => local::render(config_path, &name, document)?,
        Command::DhcpConfig(wanted) => dhcp_config::print(config_path, wanted).await?,
        Command::Image(ImageCommand::List) => image::list(config_path)?,
        Command::Image(ImageCommand::Pull { names, arch }) => image::pull(config_path, &names, arch).await?,
        Command::Image(ImageCommand::Remove { names }) => image::remove(config_path, &names)?,
        Command::Image(ImageCommand::Ramdisk { kernel_version, output }) => {
            local::build_ramdisk(config_path, kernel_version, output)?;
        }
        Command::Completions { shell } => completion::print_script(shell)?,
        Command::Manual { dir } => manual::write_pages(&dir)?,
        Command::Ipxe(command) => ipxe::run(config_path, command).await?,
        Command::Explain { subject } => explain::explain(&client()?, &subject).await?,
        Command::Networks => explain::networks(&client()?).await?,
        Command::Machine(command) => return machine(config_path, client()?, command).await,
        Command::Cluster(command) => cluster::run(config_path, || Ok(client()?), command).await?,
        Command::Redfish(command) => face::run(&client()?, command).await?,
        Command::Leases { command } => leases::run(&client()?, command).await?,
        Command::Token(command) => token::run(&client()?, command).await?,
        Command::Install(wanted) => return orders::install(&client()?, wanted).await,
        Command::Power(wanted) => return power::run(client()?, wanted).await,
        Command::Vm(command) => return vm::run(client()?, command).await,
        Command::Boot { machines, once: OneBoot::Rescue } => {
            return orders::command(&client()?, &machines, "rescue").await;
        }
        Command::Cancel { machines } => return orders::command(&client()?, &machines, "cancel").await,
        Command::Resume { machines, from, accept_new_key } => {
            let action = match from {
                None => "resume?",
                Some(ResumePoint::Setup) => "resume?from=setup&",
                Some(ResumePoint::Join) => "resume?from=join&",
            };
            return orders::command(&client()?, &machines, &format!("{action}accept_new_key={accept_new_key}")).await;
        }
        Command::Logs { name, step } => logs::print(&client()?, &name, step.as_ref()).await?,
        Command::Wait { machines, goal, timeout } => wait::wait(&client()?, &machines, goal, timeout).await?,
        Command::Events { name, follow } => events::print(&client()?, name.as_ref(), follow).await?,
        Command::Ssh { name, command } => return ssh::log_in(&server()?, &name, &command).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn machine(config_path: &Path, client: Client, command: MachineCommand) -> anyhow::Result<ExitCode> {
    match command {
        MachineCommand::List(filter) => machines::list(&client, &filter).await?,
        MachineCommand::Show { name } => machines::show(&client, &name).await?,
        MachineCommand::Import(wanted) => import::import(client, wanted).await?,
        MachineCommand::Export { machines, format } => import::export(&client, &machines, format).await?,
        MachineCommand::Add(addition) => return roster::add(&client, addition).await,
        MachineCommand::Rename { old, new } => return roster::rename(config_path, &client, &old, new).await,
        MachineCommand::Replace(wanted) => return replace::replace(config_path, &client, wanted).await,
        MachineCommand::Remove { machines, yes } => return roster::remove(&client, &machines, yes).await,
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
