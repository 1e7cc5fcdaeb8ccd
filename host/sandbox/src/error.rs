use crate::version::INTERFACE_VERSION;
use sakeeper_engine::model::{Size, printable};
use std::time::Duration;

/// Why a policy could not be loaded or could not answer. All text in it is safe to print.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    #[error("the module is larger than {0}; make it smaller or raise --max-module-size")]
    ModuleTooLarge(Size),
    #[error(
        "compiling the module takes more than {0} of memory; make it simpler or raise --max-compile-memory"
    )]
    CompileOutOfMemory(Size),
    #[error(
        "compiling the module takes more than {0:?}; make it simpler or raise --compile-timeout"
    )]
    CompileTimedOut(Duration),
    #[error("compiling the module was interrupted")]
    CompileInterrupted,
    #[error(
        "the module is larger than {0} once compiled, a quarter of --max-compile-memory; make it \
         smaller or raise that limit"
    )]
    CompiledTooLarge(Size),
    #[error(
        "the module is not a usable WebAssembly component ({0}); rebuild it with `sakeeper policy build`"
    )]
    InvalidModule(String),
    #[error(
        "the module is a core wasm module, not a component; build it with `sakeeper policy build`"
    )]
    CoreModule,
    #[error(
        "the module imports {0}, but a policy may import only sakeeper's log; build it without \
         WASI (Rust: `sakeeper policy build`; Python: componentize-py --stub-wasi)"
    )]
    ForbiddenImport(String),
    #[error(
        "the module was built for sakeeper:policy@{0}, but this sakeeper runs \
         @{INTERFACE_VERSION}; upgrade sakeeper or rebuild the module for that version"
    )]
    UnsupportedVersion(String),
    #[error(
        "the module was built for sakeeper:policy@1.0.0, which is no longer run; rebuild it for \
         @{INTERFACE_VERSION}: start a folder with `sakeeper policy new`, move your `evaluate` into \
         it (in Rust, on `sakeeper_guest::v2`), and run `sakeeper policy build`"
    )]
    RetiredVersion,
    #[error(
        "the module does not implement sakeeper:policy ({0}); rebuild it from sakeeper's policy.wit"
    )]
    NotAPolicy(String),
    #[error("the settings are larger than {0}; make them smaller or raise --max-settings-size")]
    SettingsTooLarge(Size),
    #[error("the policy refused its settings: {0}")]
    SettingsRefused(String),
    #[error(
        "the policy used up its {1} units of fuel {0}; look for an endless loop or raise --max-fuel"
    )]
    OutOfFuel(Phase, u64),
    #[error(
        "the policy asked for more than {1} of memory {0}; make it use less or raise --max-memory"
    )]
    OutOfMemory(Phase, Size),
    #[error(
        "the policy asked for more than {1} table elements {0}; make it use fewer or raise --max-table-elements"
    )]
    TableTooLarge(Phase, u32),
    #[error("the policy overflowed its stack {0}; look for endless recursion")]
    StackOverflow(Phase),
    #[error("the policy logged more than {1} lines {0}; make it log less or raise --max-log-lines")]
    LogFlood(Phase, usize),
    #[error(
        "the policy returned more than {1} {0}; make it return less or raise --max-decision-size"
    )]
    OutputTooLarge(Phase, Size),
    #[error(
        "the policy wants to create {0} accounts in one namespace, more than {1}; make it want fewer or raise --max-accounts"
    )]
    TooManyAccounts(usize, usize),
    /// Every command and the controller print this, so it sends the reader to none of them.
    #[error("the policy crashed {0}: {1}")]
    Crashed(Phase, String),
    #[error("the policy described an invalid scope: {0}; fix its selectors")]
    InvalidScope(String),
    #[error("sakeeper, not the policy, failed: {0}; check this machine's memory limits")]
    Host(String),
    #[error("the policy needs an account's long annotation: {0}")]
    NoInput(String),
}

impl PolicyError {
    /// A guest's fault comes back with the same input; the host's may pass.
    pub fn is_guest_fault(&self) -> bool {
        !matches!(self, Self::Host(_) | Self::NoInput(_) | Self::CompileInterrupted)
    }
}

/// wasmtime's errors may quote names that the guest chose.
pub fn printable_error(error: &wasmtime::Error) -> String {
    printable(&format!("{error:#}"))
}

/// What the guest was doing.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum Phase {
    #[display("while starting")]
    Instantiate,
    #[display("in configure")]
    Configure,
    #[display("in describe")]
    Describe,
    #[display("in evaluate")]
    Evaluate,
}
