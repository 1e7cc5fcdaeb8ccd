pub type Result<T> = std::result::Result<T, RegistryError>;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("{0}")]
    Setup(String),
    #[error(
        "the registry is unreachable: {0}; for one without TLS, pass --plain-http-registry, and for a private CA, --registry-ca-file"
    )]
    Unreachable(String),
    #[error(
        "the registry denied access; put credentials for it in the Docker config file (--registry-config)"
    )]
    Denied,
    #[error("the registry wants credentials, and the credential helper failed: {0}")]
    Helper(String),
    #[error(
        "that registry is not allowed; pass --allow-registry {0} (the chart's allowedRegistries)"
    )]
    NotAllowed(String),
    #[error("the registry has no such repository, tag or digest")]
    NotFound,
    #[error("the registry answered {0}")]
    Status(http::StatusCode),
    #[error("the registry sent more than {0} bytes")]
    TooLarge(usize),
    #[error("the registry sent content with digest {found}, not {expected}")]
    DigestMismatch { expected: String, found: String },
    #[error(
        "it is not a wasm artifact ({0}); push the module with `sakeeper policy push`, or with `oras push REF FILE:application/wasm`"
    )]
    NotWasm(String),
    #[error("the registry sent a manifest or an index that cannot be read")]
    DamagedManifest,
    #[error("there are more than {0} {1}")]
    TooMany(usize, &'static str),
    /// Always transient, because a signature may yet be put in another place.
    #[error("the search for its signatures is incomplete: {0}")]
    SignatureSearch(Box<RegistryError>),
}

impl RegistryError {
    /// Something is wrong on this side, such as a file that a flag names.
    pub(super) fn setup(why: impl ToString) -> Self {
        Self::Setup(why.to_string())
    }

    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::NotWasm(_) | Self::TooLarge(_) | Self::NotAllowed(_))
    }
}
