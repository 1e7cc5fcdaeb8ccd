use crate::cluster::ApiError;
use sakeeper_engine::document::ModuleRef;
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{Boundary, printable};
use sakeeper_modules::{BUNDLE_SUFFIX, Unverified};
use sakeeper_sandbox::PolicyError;

/// Why a policy cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    InvalidSpec(String),
    #[error("spec.module: cannot get {module}: {cause}")]
    Fetch { module: String, cause: String, transient: bool },
    #[error("spec.module: {}", explain_unverified(.0, .1))]
    Unverified(Box<ModuleRef>, Unverified),
    #[error("spec.module: {0} is refused: {advice}", advice = Boundary::advice("modules", .0))]
    OutsideBoundary(String),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("in namespace {namespace}, which the policy before it handled, {error}")]
    Trial { namespace: String, error: PolicyError },
    /// A custom kind is tried again, because its definition may be about to change too.
    #[error("in a dry run, {error}")]
    Rejected { error: ApiError, is_custom_kind: bool },
    #[error("{0}")]
    Held(Hold),
}

impl Refusal {
    /// Refuses a module that the boundary does not list, if there is a boundary.
    pub fn check_module(module: &ModuleRef, boundary: Option<&Boundary>) -> Result<(), Self> {
        match boundary {
            Some(boundary) if !module.is_within(boundary) => {
                Err(Self::OutsideBoundary(printable(&module.to_string())))
            }
            _ => Ok(()),
        }
    }

    /// `cause` may quote a registry or a file.
    pub(super) fn cannot_fetch(module: impl ToString, cause: &str, transient: bool) -> Self {
        Self::Fetch { module: printable(&module.to_string()), cause: printable(cause), transient }
    }

    /// Whether trying again could help, with the spec as it is.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Fetch { transient, .. } => *transient,
            // Files and ConfigMaps are watched, but a signature reaches a registry unannounced.
            Self::Unverified(module, _) => matches!(**module, ModuleRef::Oci(_)),
            Self::Rejected { is_custom_kind, .. } => *is_custom_kind,
            Self::Policy(error) => !error.is_guest_fault(),
            Self::InvalidSpec(_)
            | Self::OutsideBoundary(_)
            | Self::Trial { .. }
            | Self::Held(_) => false,
        }
    }

    /// The `reason` of the resource's Ready condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::OutsideBoundary(_) => "OutsideBoundary",
            Self::Fetch { .. } => "FetchFailed",
            Self::Unverified(..) => "Unverified",
            Self::Policy(PolicyError::SettingsRefused(_) | PolicyError::SettingsTooLarge(_)) => {
                "SettingsRefused"
            }
            Self::Policy(_) => "LoadFailed",
            Self::Trial { .. } | Self::Rejected { .. } => "TrialFailed",
            Self::Held(_) => "Held",
        }
    }
}

fn explain_unverified(module: &ModuleRef, cause: &Unverified) -> String {
    let name = printable(&module.to_string());
    let cause = printable(&cause.to_string());
    format!("{name} is unverified: {cause}; sign it with {}", how_to_sign(module))
}

fn how_to_sign(module: &ModuleRef) -> String {
    let sign_blob = "`cosign sign-blob --key KEY --bundle";
    printable(&match module {
        ModuleRef::Oci(oci) => {
            format!("`cosign sign --key KEY {}`", oci.to_string().trim_start_matches("oci://"))
        }
        ModuleRef::ConfigMap { key, .. } => {
            format!("{sign_blob} {key}{BUNDLE_SUFFIX} FILE`, and put that bundle in the ConfigMap")
        }
        file => format!("{sign_blob} {file}{BUNDLE_SUFFIX} {file}`"),
    })
}
