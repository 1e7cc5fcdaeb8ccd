//! The controllers that `--controllers` chooses among.

use super::startup::Context;
use crate::cluster::Client;
use crate::controller::Controller;
use crate::controller::accounts::AccountController;
use crate::controller::status::StatusWriter;
use crate::controller::tokens::TokenController;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use std::sync::Arc;

pub type Controllers = Vec<Arc<dyn Controller>>;

pub struct Descriptor {
    pub name: &'static str,
    aliases: &'static [&'static str],
    /// Warms what the controller needs, on every replica. It returns nothing to stay off.
    pub start: fn(&Context, Client) -> LocalBoxFuture<'_, anyhow::Result<Controllers>>,
}

/// In the order in which they start.
static ALL: [Descriptor; 2] = [
    Descriptor {
        name: "serviceaccount-token-controller",
        aliases: &["serviceaccount-token"],
        start: |context, client| tokens(context, client).boxed_local(),
    },
    Descriptor {
        name: "serviceaccount-controller",
        aliases: &["serviceaccount"],
        start: |context, client| accounts(context, client).boxed_local(),
    },
];

async fn tokens(context: &Context, client: Client) -> anyhow::Result<Controllers> {
    let Some(issuer) = context.issuer.clone() else {
        tracing::info!(
            "the token controller is off: there is no --service-account-private-key-file"
        );
        return Ok(Vec::new());
    };
    let caches = context.serving.caches.clone();
    Ok(vec![Arc::new(TokenController::start(client, &context.watches, caches, issuer).await?)])
}

async fn accounts(context: &Context, client: Client) -> anyhow::Result<Controllers> {
    let reporting = context.connection.client("reports")?;
    let serving = context.serving.clone();
    let mut controllers: Controllers = vec![Arc::new(AccountController {
        client,
        events: reporting.clone(),
        serving: serving.clone(),
    })];
    if let Some(follower) = context.resource.clone().filter(|_| !context.options.dry_run) {
        let allowed_roles = context.options.reach.allow_role.clone();
        controllers.push(Arc::new(StatusWriter {
            client: reporting,
            serving,
            follower,
            allowed_roles,
        }));
    }
    Ok(controllers)
}

impl Descriptor {
    fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.aliases.contains(&name)
    }
}

/// Checks one item of `--controllers`.
pub fn mention(text: &str) -> Result<String, String> {
    let name = text.strip_prefix('-').unwrap_or(text);
    if text == "*" || ALL.iter().any(|descriptor| descriptor.answers_to(name)) {
        return Ok(text.to_owned());
    }
    let known: Vec<&str> = ALL.iter().map(|descriptor| descriptor.name).collect();
    Err(format!("the controllers are {}", known.join(" and ")))
}

/// The first mention of a controller decides, and `*` enables those that have none.
pub fn enabled(mentions: &[String]) -> impl Iterator<Item = &'static Descriptor> {
    ALL.iter().filter(|descriptor| {
        let first =
            mentions.iter().find(|text| descriptor.answers_to(text.trim_start_matches('-')));
        first.map_or_else(|| mentions.iter().any(|text| text == "*"), |text| !text.starts_with('-'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_are_chosen_as_in_kube_controller_manager() {
        let [tokens, accounts] = [ALL[0].name, ALL[1].name];
        for (flag, expected) in [
            ("*", &[tokens, accounts][..]),
            ("serviceaccount,serviceaccount-token", &[tokens, accounts]),
            ("serviceaccount-controller", &[accounts]),
            ("*,-serviceaccount", &[tokens]),
            ("-serviceaccount-token,serviceaccount-token-controller,*", &[accounts]),
            ("serviceaccount,-serviceaccount", &[accounts]),
            ("-serviceaccount", &[]),
        ] {
            let mentions: Vec<String> =
                flag.split(',').map(|text| mention(text).unwrap()).collect();
            assert_eq!(enabled(&mentions).map(|d| d.name).collect::<Vec<_>>(), expected, "{flag}");
        }
        assert!(
            ["namespace", "-*", "", "--serviceaccount"].iter().all(|text| mention(text).is_err())
        );
    }
}
