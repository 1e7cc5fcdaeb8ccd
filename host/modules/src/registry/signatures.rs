//! Collects what `cosign sign` left beside a manifest. A signature vouches for itself, so nothing
//! here is checked.
//!
//! There are three places, and what goes wrong in one does not end the search. If the referrers API
//! answers 429 and the `.sig` tag has a signature, the result has both that signature and the error.
//! Each place has limits of its own, so that a crowded one cannot hide another.

use super::error::{RegistryError, Result};
use super::listing::{Layer, Listed, Referrer};
use super::session::{Page, Session};
use crate::artifact::Signature;
use bytes::Bytes;
use http::StatusCode;
use std::collections::{HashMap, HashSet};
use url::Url;

/// The size that the OCI distribution specification asks registries to accept for a manifest.
const LARGEST_LIST: usize = 4 << 20;
const LARGEST_SIGNATURE: usize = 1 << 20;

// These are for each place.
const MAX_PAGES: usize = 1000;
const MAX_REFERRERS: usize = 1000;
const MAX_SIGNATURES: usize = 1000;
const MAX_BYTES: usize = 32 << 20;
/// Pages and referrers stop earlier, which leaves room to read what they have listed.
const MAX_BYTES_AFTER_PAGES: usize = 16 << 20;
const MAX_BYTES_AFTER_REFERRERS: usize = 24 << 20;
/// Requests that time out, lose their connection or are throttled.
const MAX_UNANSWERED: usize = 5;

#[derive(Default)]
pub struct Found {
    pub signatures: Vec<Signature>,
    /// The first reason why a signature may have been missed.
    pub failure: Option<RegistryError>,
}

impl Found {
    pub fn fail(&mut self, error: RegistryError) {
        self.failure.get_or_insert(error);
    }
}

/// Adds the signatures of the manifest with this digest to `found`.
pub async fn find(session: &mut Session, digest: &str, found: &mut Found) {
    let tag = digest.replace(':', "-");
    // The tags are read even where the referrers API exists, which may be younger than a signature.
    for path in
        [format!("referrers/{digest}"), format!("manifests/{tag}"), format!("manifests/{tag}.sig")]
    {
        let mut search = Search { session, found, bytes: 0, unanswered: 0 };
        search.run(&path).await;
    }
}

/// The search of one place.
struct Search<'a> {
    session: &'a mut Session,
    found: &'a mut Found,
    bytes: usize,
    unanswered: usize,
}

impl Search<'_> {
    async fn run(&mut self, path: &str) {
        let mut listed = Listed::default();
        if let Err(error) = self.read_pages(path, &mut listed).await {
            self.fail(error);
        }
        let mut layers = listed.layers;
        layers.reverse();
        for referrer in self.choose_referrers(listed.referrers) {
            match self.read_referrer(&referrer).await {
                Ok(more) => layers.extend(more.into_iter().rev()),
                Err(error) => self.fail(error),
            }
        }
        self.read_signatures(layers).await;
    }

    /// What the earlier pages list stays in `listed` if a later one fails.
    async fn read_pages(&mut self, path: &str, listed: &mut Listed) -> Result<()> {
        let mut url = self.session.url(path)?;
        let mut visited = HashSet::new();
        while visited.insert(url.clone()) {
            if visited.len() > MAX_PAGES {
                return Err(RegistryError::TooMany(MAX_PAGES, "pages"));
            }
            if self.bytes > MAX_BYTES_AFTER_PAGES {
                return Err(RegistryError::TooLarge(MAX_BYTES_AFTER_PAGES));
            }
            let is_first = visited.len() == 1;
            let page = match self.get(url, LARGEST_LIST).await {
                Err(error) if is_first && means_absent(&error) => return Ok(()),
                other => other?,
            };
            // A registry that lacks the API may answer with its web page.
            if is_first && !page.body.trim_ascii_start().starts_with(b"{") {
                return Ok(());
            }
            listed.add(&page.body)?;
            let Some(next) = page.next else { break };
            url = next;
        }
        Ok(())
    }

    /// Some registries give a referrer the wrong type, so the type decides only the order.
    fn choose_referrers(&mut self, mut referrers: Vec<Referrer>) -> Vec<Referrer> {
        referrers.reverse();
        referrers.sort_by_key(|referrer| !referrer.looks_like_signature);
        let mut seen = HashSet::new();
        referrers.retain(|referrer| seen.insert(referrer.digest.clone()));
        if referrers.len() > MAX_REFERRERS {
            self.fail(RegistryError::TooMany(MAX_REFERRERS, "referrers"));
            referrers.truncate(MAX_REFERRERS);
        }
        referrers
    }

    async fn read_referrer(&mut self, referrer: &Referrer) -> Result<Vec<Layer>> {
        if referrer.size > LARGEST_LIST {
            return Err(RegistryError::TooLarge(LARGEST_LIST));
        }
        if self.bytes > MAX_BYTES_AFTER_REFERRERS {
            return Err(RegistryError::TooLarge(MAX_BYTES_AFTER_REFERRERS));
        }
        let url = self.session.url(&format!("manifests/{}", referrer.digest))?;
        let mut listed = Listed::default();
        match self.get(url, LARGEST_LIST).await {
            Ok(page) => listed.add(&page.body)?,
            // An index under a tag goes on listing what has been deleted.
            Err(RegistryError::NotFound) => {}
            Err(error) => return Err(error),
        }
        Ok(listed.layers)
    }

    async fn read_signatures(&mut self, mut layers: Vec<Layer>) {
        // Attestations are bundles too, and a large one must not use up the limits.
        layers.sort_by_key(|layer| layer.size);
        if layers.len() > MAX_SIGNATURES {
            self.fail(RegistryError::TooMany(MAX_SIGNATURES, "signatures"));
            layers.truncate(MAX_SIGNATURES);
        }
        let mut blobs = HashMap::new();
        for layer in layers {
            match self.read_blob(&layer, &mut blobs).await {
                Ok(blob) => self.found.signatures.push(layer.into_signature(&blob)),
                Err(error) => self.fail(error),
            }
        }
    }

    /// The signatures under a `.sig` tag usually share one payload, which is downloaded once.
    async fn read_blob(
        &mut self,
        layer: &Layer,
        blobs: &mut HashMap<String, Bytes>,
    ) -> Result<Bytes> {
        if layer.size > LARGEST_SIGNATURE {
            return Err(RegistryError::TooLarge(LARGEST_SIGNATURE));
        }
        if self.bytes > MAX_BYTES {
            return Err(RegistryError::TooLarge(MAX_BYTES));
        }
        if let Some(blob) = blobs.get(&layer.digest) {
            // Each signature gets a copy.
            self.bytes += blob.len();
            return Ok(blob.clone());
        }
        let url = self.session.url(&format!("blobs/{}", layer.digest))?;
        let blob = self.get(url, LARGEST_SIGNATURE).await?.body;
        blobs.insert(layer.digest.clone(), blob.clone());
        Ok(blob)
    }

    async fn get(&mut self, url: Url, limit: usize) -> Result<Page> {
        if self.unanswered >= MAX_UNANSWERED {
            return Err(RegistryError::TooMany(MAX_UNANSWERED, "unanswered requests"));
        }
        let result = self.session.get_page(url, limit).await;
        match &result {
            Ok(page) => self.bytes += page.body.len(),
            Err(RegistryError::TooLarge(limit)) => self.bytes += limit,
            Err(
                RegistryError::Unreachable(_)
                | RegistryError::Status(StatusCode::TOO_MANY_REQUESTS),
            ) => self.unanswered += 1,
            Err(_) => {}
        }
        result
    }

    fn fail(&mut self, error: RegistryError) {
        self.found.fail(error);
    }
}

/// Registries refuse an API or a tag that they lack in many ways. An outage is none of them.
fn means_absent(error: &RegistryError) -> bool {
    match error {
        RegistryError::NotFound | RegistryError::Denied => true,
        RegistryError::Status(status) => matches!(status.as_u16(), 400 | 405 | 406 | 501),
        _ => false,
    }
}
