//! `muster token`.

use clap::Subcommand;
use hyper::Method;
use muster_core::name::TokenName;

use super::{
    client::Client,
    completion,
    output::{self, local_time},
};
use crate::{
    api::{MadeToken, NewToken},
    store::tokens::{Token, TokenRole},
};

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token and print it, this once; it is read-only unless --admin
    Create {
        /// Whose it is, for the journal
        name: TokenName,
        /// Let it do everything, wipes included
        #[arg(long)]
        admin: bool,
    },
    /// List the tokens' names and roles
    List,
    /// End a token at once, and its open streams with it
    Revoke {
        #[arg(add = completion::tokens())]
        name: TokenName,
    },
}

pub(super) async fn run(client: &Client, command: TokenCommand) -> anyhow::Result<()> {
    match command {
        TokenCommand::Create { name, admin } => {
            let role = if admin { TokenRole::Admin } else { TokenRole::ReadOnly };
            let made: MadeToken = client.post("/v1/tokens", &NewToken { name, role }).await?;
            let place = match &made.url {
                Some(url) => format!("log in with it at {url}"),
                None => "to use it, add an [api] table to the configuration, and reload".to_owned(),
            };
            eprintln!("This {} token is not shown again; {place}", role.name());
            output::json(&made).and_then(|()| output::line(made.token.expose()))
        }
        TokenCommand::List => {
            let tokens: Vec<Token> = client.get("/v1/tokens").await?;
            output::json(&tokens)?;
            let rows =
                tokens.into_iter().map(|it| [it.name.to_string(), it.role.name().to_owned(), local_time(it.created)]);
            output::table(["NAME", "ROLE", "CREATED"], rows)
        }
        TokenCommand::Revoke { name } => {
            output::line(&client.request::<String>(Method::DELETE, &format!("/v1/tokens/{name}")).await?)
        }
    }
}
