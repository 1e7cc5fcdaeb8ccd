//! Requests to one repository: TLS, credentials and the token service.

use super::credentials::{self, Credentials};
use super::error::{RegistryError, Result};
use super::keyring::is_docker_hub;
use super::link::next_page;
use super::manifest::ANY_MANIFEST;
use super::options::RegistryOptions;
use crate::files;
use base64::prelude::*;
use bytes::Bytes;
use docker_credential::DockerCredential;
use http::header::{ACCEPT, AUTHORIZATION, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use oci_spec::distribution::Reference;
use reqwest::{Certificate, Client, Request, RequestBuilder, Response, Url};
use std::path::Path;

const MOST_REDIRECTS: usize = 10;
const LARGEST_TOKEN: usize = 1 << 20;

pub struct Session {
    http: Client,
    base: Url,
    scope: String,
    credentials: Credentials,
    /// Which of the credentials answers a challenge.
    current: usize,
    authorization: Option<HeaderValue>,
    /// Until the registry asks for credentials, others would change nothing.
    was_challenged: bool,
    /// A request with credentials has succeeded.
    was_accepted: bool,
}

pub struct Page {
    pub body: Bytes,
    /// It may be on another host, which then gets no credentials.
    pub next: Option<Url>,
}

impl Session {
    /// Files are read afresh each time, so that rotated credentials and certificates apply.
    pub async fn open(
        options: &RegistryOptions,
        reference: &Reference,
        actions: &str,
    ) -> Result<Self> {
        let registry = reference.registry();
        let repository = reference.repository();
        let plain = options.plain_http_registry.iter().any(|host| host == registry);
        let scheme = if plain { "http" } else { "https" };
        let host = if is_docker_hub(registry) { "registry-1.docker.io" } else { registry };
        let base = Url::parse(&format!("{scheme}://{host}/v2/{repository}/"))
            .map_err(RegistryError::setup)?;
        Ok(Self {
            http: client(options, plain)?,
            base,
            scope: format!("repository:{repository}:{actions}"),
            credentials: credentials::find(options, reference).await?,
            current: 0,
            authorization: None,
            was_challenged: false,
            was_accepted: false,
        })
    }

    pub fn url(&self, path: &str) -> Result<Url> {
        self.base.join(path).map_err(RegistryError::setup)
    }

    /// Reads no more than `limit`.
    pub async fn get(&mut self, path: &str, limit: usize) -> Result<Bytes> {
        Ok(self.get_page(self.url(path)?, limit).await?.body)
    }

    /// Reads no more than `limit`.
    pub async fn get_page(&mut self, url: Url, limit: usize) -> Result<Page> {
        let is_blob = url.as_str().starts_with(self.url("blobs/")?.as_str());
        let accept = if is_blob { "*/*" } else { ANY_MANIFEST };
        let response = self.send(|http| http.get(url.clone()).header(ACCEPT, accept)).await?;
        let next = next_page(response.headers(), response.url());
        Ok(Page { body: read(response, limit).await?, next })
    }

    /// Sends a request, and again with credentials if the registry asks for them.
    pub async fn send(&mut self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response> {
        let result = self.with_each_credential(request).await;
        if result.is_ok() && self.authorization.is_some() {
            self.was_accepted = true;
        }
        let Some(why) = self.credentials.helper_failure.take() else { return result };
        if let Err(RegistryError::Denied) = result {
            return Err(RegistryError::Helper(why));
        }
        // A registry may deny that a private repository exists.
        tracing::warn!("going on without the credential helper, which failed: {why:?}");
        result
    }

    /// Like the kubelet, tries the credentials in turn, so that an expired one hides no good one.
    async fn with_each_credential(
        &mut self,
        request: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response> {
        let mut error = match self.authorized(&request).await {
            Err(error) if self.may_be_wrong_credential(&error) => error,
            result => return result,
        };
        let first = self.current;
        let first_authorization = self.authorization.take();
        for other in (0..self.credentials.found.len()).filter(|other| *other != first) {
            self.current = other;
            self.authorization = None;
            match self.authorized(&request).await {
                Ok(response) => return Ok(response),
                Err(RegistryError::Denied) => {}
                // It says more than a denial does.
                Err(other_error) => error = other_error,
            }
        }
        self.current = first;
        self.authorization = first_authorization;
        Err(error)
    }

    fn may_be_wrong_credential(&self, error: &RegistryError) -> bool {
        match error {
            RegistryError::Denied => self.was_challenged,
            // A registry may hide a repository, and a token service may answer 400 or 500.
            RegistryError::NotFound | RegistryError::Status(_) => {
                self.was_challenged && !self.was_accepted
            }
            _ => false,
        }
    }

    fn credential(&self) -> Option<&DockerCredential> {
        self.credentials.found.get(self.current)
    }

    async fn authorized(
        &mut self,
        request: impl Fn(&Client) -> RequestBuilder,
    ) -> Result<Response> {
        let mut response = self.attempt(request(&self.http)).await?;
        // Only the registry itself may say where credentials go, not a host it redirected to.
        if response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.base.origin()
        {
            self.was_challenged = true;
            let mut authorization = HeaderValue::try_from(self.answer(&response).await?)
                .map_err(RegistryError::setup)?;
            authorization.set_sensitive(true);
            self.authorization = Some(authorization);
            response = self.attempt(request(&self.http)).await?;
        }
        succeeded(response)
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Response> {
        let mut request = request.build().map_err(unreachable)?;
        if let Some(authorization) = &self.authorization
            && request.url().origin() == self.base.origin()
        {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        self.follow(request).await
    }

    /// reqwest's own redirects would put credentials back on a second hop within another host.
    async fn follow(&self, mut request: Request) -> Result<Response> {
        for _ in 0..MOST_REDIRECTS {
            let copy = request.try_clone();
            let response = self.http.execute(request).await.map_err(unreachable)?;
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let target = location.and_then(|location| response.url().join(location).ok());
            let Some(target) = target else { return Ok(response) };
            let Some(mut next) = copy else { return Ok(response) };
            let leaves_origin = target.origin() != next.url().origin();
            match (response.status().as_u16(), next.method()) {
                // Its body may be an identity token.
                (_, &Method::POST) if leaves_origin => return Ok(response),
                (301..=303, &Method::GET) | (307 | 308, _) => {}
                _ => return Ok(response),
            }
            if leaves_origin {
                next.headers_mut().remove(AUTHORIZATION);
            }
            *next.url_mut() = target;
            request = next;
        }
        Err(RegistryError::Unreachable("it redirects without end".into()))
    }

    /// The Authorization header that meets the response's challenge.
    async fn answer(&self, response: &Response) -> Result<String> {
        let header = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let challenges =
            http_auth::parse_challenges(header.unwrap_or_default()).unwrap_or_default();
        let Some(bearer) =
            challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
        else {
            return self.basic().ok_or(RegistryError::Denied);
        };
        let parameter = |name: &str| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped()).unwrap_or_default()
        };
        let realm = Url::parse(&parameter("realm")).map_err(|_| RegistryError::Denied)?;
        let request = self.token_request(realm, &parameter("service"));
        let response = succeeded(self.follow(request.build().map_err(unreachable)?).await?)?;
        let body: serde_json::Value =
            serde_json::from_slice(&read(response, LARGEST_TOKEN).await?).unwrap_or_default();
        let token = body["token"].as_str().or(body["access_token"].as_str());
        token.map(|token| format!("Bearer {token}")).ok_or(RegistryError::Denied)
    }

    fn token_request(&self, mut realm: Url, service: &str) -> RequestBuilder {
        let parameters = [("service", service), ("scope", &self.scope)];
        if let Some(DockerCredential::IdentityToken(token)) = self.credential() {
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(parameters)
                .append_pair("grant_type", "refresh_token")
                .append_pair("refresh_token", token)
                .append_pair("client_id", "sakeeper")
                .finish();
            let post = self.http.post(realm).body(form);
            return post.header("content-type", "application/x-www-form-urlencoded");
        }
        realm.query_pairs_mut().extend_pairs(parameters);
        match self.basic() {
            Some(basic) => self.http.get(realm).header(AUTHORIZATION, basic),
            None => self.http.get(realm),
        }
    }

    fn basic(&self) -> Option<String> {
        let Some(DockerCredential::UsernamePassword(user, password)) = self.credential() else {
            return None;
        };
        Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }
}

/// Reads a body, and stops as soon as it is longer than `limit`.
async fn read(mut response: Response, limit: usize) -> Result<Bytes> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > limit {
            return Err(RegistryError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

fn client(options: &RegistryOptions, plain: bool) -> Result<Client> {
    let mut roots = Vec::new();
    if let Some(file) = &options.registry_ca_file {
        roots = read_certificates(file).map_err(|why| {
            RegistryError::Setup(format!("--registry-ca-file {}: {why:#}", file.display()))
        })?;
    }
    let builder = || {
        Client::builder()
            .user_agent(concat!("sakeeper/", env!("CARGO_PKG_VERSION")))
            // Also for redirects and the token service.
            .https_only(!plain)
            .timeout(options.registry_timeout)
            .redirect(reqwest::redirect::Policy::none())
    };
    // The first fails on a system with no certificates at all, which need not matter.
    let client = builder().tls_certs_merge(roots.clone()).build();
    let client = client.or_else(|_| builder().tls_certs_only(roots).build());
    client.map_err(|error| RegistryError::Setup(with_causes(error)))
}

fn read_certificates(file: &Path) -> anyhow::Result<Vec<Certificate>> {
    Ok(Certificate::from_pem_bundle(&files::read(file)?)?)
}

fn succeeded(response: Response) -> Result<Response> {
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(RegistryError::Denied),
        StatusCode::NOT_FOUND => Err(RegistryError::NotFound),
        status => Err(RegistryError::Status(status)),
    }
}

fn with_causes(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error))
}

/// Without the URL, because a redirect's may carry a signature.
fn unreachable(error: reqwest::Error) -> RegistryError {
    RegistryError::Unreachable(with_causes(error.without_url()))
}
