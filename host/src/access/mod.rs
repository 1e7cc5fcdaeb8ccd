//! `sakeeper access`: who has which role through our bindings, why, and since when.

mod reasons;
mod report;
mod rows;

use crate::exit::Exit;
use crate::flags::values::namespace_name;
use crate::flags::{GrantFlags, ModuleFlags, PolicyFlags};
use crate::output::{print, to_json};
use reasons::Reasons;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Only this namespace [default: all]
    #[arg(short, long, value_name = "NAMESPACE", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Only subjects that match, such as Group/oidc:* or ana@example.com; * is a wildcard
    #[arg(long, value_name = "PATTERN")]
    subject: Option<String>,
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    modules: ModuleFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
    Markdown,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let loader = options.modules.open()?;
    let grants = options.grants.into_grants();
    let namespaces = match options.namespace {
        Some(name) => vec![name],
        None => grants.namespaces.clone(),
    };
    let mut rows = rows::list(loader.cluster.client().await?, &namespaces).await?;
    if let Some(pattern) = &options.subject {
        rows.retain(|row| row.has_subject(pattern));
    }
    let reasons = Reasons { loader: &loader, grants: &grants, namespaces: &namespaces };
    reasons.add_to(&mut rows, &options.policy).await;
    print(&match options.output {
        Format::Text => report::table(&rows),
        Format::Json => vec![to_json(&rows)?],
        Format::Csv => report::csv(&rows)?,
        Format::Markdown => report::markdown(&rows),
    })?;
    Ok(Exit::Clean)
}
