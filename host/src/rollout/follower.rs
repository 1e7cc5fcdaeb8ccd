//! Keeps the set in step with what the files or the resources ask for, each policy by itself.

use super::attempt::{Attempt, serving};
use super::{Request, Rollout, Verdict};
use crate::document::OnDelete;
use crate::engine::Member;
use crate::model::PolicyName;
use crate::modules::Modules;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long a start waits for all the policies, so that accounts get them in one write.
const START: Duration = Duration::from_secs(5);

pub struct Follower {
    attempt: Attempt,
    /// The latest request of each policy that is in the set.
    requests: BTreeMap<PolicyName, Request>,
    /// A newer edit drops the task in progress, so the last one wins.
    tasks: BTreeMap<PolicyName, AbortOnDropHandle<()>>,
    opening: Option<AbortOnDropHandle<()>>,
}

impl Follower {
    pub fn new(
        rollout: Rollout,
        modules: Arc<Modules>,
        verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
    ) -> Self {
        let attempt = Attempt { rollout, modules, verdicts };
        Self { attempt, requests: BTreeMap::new(), tasks: BTreeMap::new(), opening: None }
    }

    pub fn rollout(&self) -> &Rollout {
        &self.attempt.rollout
    }

    /// For a policy that was loaded before this began to follow it.
    pub fn note_serving(&mut self, request: &Request) {
        let incumbent = self.rollout().incumbent(&request.name);
        let serving = incumbent.map(|member| serving(&member, Some(request.revision())));
        let verdict = Verdict { uid: String::new(), generation: 0, refusal: None, serving };
        self.attempt.verdicts.send_modify(|all| drop(all.insert(request.name.clone(), verdict)));
        self.requests.insert(request.name.clone(), request.clone());
    }

    /// Lets each tag be resolved again.
    pub fn forget_tags(&self) {
        self.attempt.verdicts.send_modify(|all| {
            all.values_mut()
                .flat_map(|it| &mut it.serving)
                .for_each(|(revision, _)| revision.tag = None);
        });
    }

    /// `requests` are all that there are now.
    pub async fn follow(&mut self, mut requests: Vec<Request>) {
        // First, so that none leaves the set behind our back.
        for request in requests.iter().filter(|request| self.is_news(request)).collect::<Vec<_>>() {
            self.tasks.remove(&request.name);
        }
        // All are enrolled before any serves or leaves, so that none is taken for gone.
        for request in &requests {
            if self.rollout().serving.latest().engine.member(&request.name).is_none() {
                self.rollout().enrol(Member::unloaded(&request.name, request.best_spec())).await;
            }
        }
        let names = Vec::from_iter(requests.iter().map(|request| request.name.clone()));
        let live = requests.iter().filter(|request| !request.is_withdrawn);
        let mut newcomers = Vec::from_iter(live.map(|request| request.name.clone()));
        newcomers.retain(|name| !self.attempt.verdicts.borrow().contains_key(name));
        requests.extend(self.departures(&requests));

        for request in requests {
            if self.is_news(&request) {
                self.start(request, &newcomers);
            }
        }
        if self.opening.is_none() && self.rollout().serving.get().is_none() && !names.is_empty() {
            self.open_after(names);
        }
    }

    fn is_news(&self, request: &Request) -> bool {
        let held = self.rollout().serving.holds.lock().of(&request.name).candidate.clone();
        // A standby learns from the status that the leader has let in what it holds.
        let is_let_in = held.is_some_and(|hold| request.history.admitted == Some(hold.id));
        is_let_in || !self.requests.get(&request.name).is_some_and(|known| known.is_same(request))
    }

    /// Takes out of the set the policies that are gone and have nothing to withdraw. Returns a
    /// request for each of the others.
    fn departures(&mut self, present: &[Request]) -> Vec<Request> {
        let is_gone = |known: &&Request| !present.iter().any(|request| request.name == known.name);
        let gone = Vec::from_iter(self.requests.values().filter(is_gone).cloned());
        let mut withdrawals = Vec::new();
        for mut request in gone {
            let name = request.name.clone();
            // A spec that was refused or held has no say in what is deleted.
            if let Some(member) = self.rollout().incumbent(&name) {
                request.orphans |=
                    request.spec.is_err() && member.spec.on_delete == OnDelete::Orphan;
                request.spec = Ok((*member.spec).clone());
            }
            // A resource that was being withdrawn is gone because its finalizer is.
            let is_finished = request.is_withdrawn && !request.is_gone;
            let is_in_set = self.rollout().serving.latest().engine.member(&name).is_some();
            if !request.orphans && !is_finished && is_in_set {
                (request.is_withdrawn, request.is_gone) = (true, true);
                // It has no spec of its own any more in which to release its deletion.
                let specs = present.iter().flat_map(|other| &other.spec);
                request.history.releases =
                    specs.filter_map(|spec| spec.release_hold.clone()).collect();
                withdrawals.push(request);
            } else {
                self.requests.remove(&name);
                let task = tokio::spawn(self.attempt.clone().leave(name.clone()));
                self.tasks.insert(name, AbortOnDropHandle::new(task));
            }
        }
        withdrawals
    }

    fn start(&mut self, request: Request, newcomers: &[PolicyName]) {
        let (name, attempt) = (request.name.clone(), self.attempt.clone());
        let before = self.requests.insert(name.clone(), request.clone());
        // A request to release that is still there from earlier is spent.
        if before.is_some_and(|before| !before.has_the_releases_of(&request)) {
            for id in &request.history.releases {
                self.rollout().serving.release(&name, id);
            }
        }
        let task = match request.is_withdrawn {
            true => tokio::spawn(attempt.withdraw(request, newcomers.to_vec())),
            false => tokio::spawn(attempt.run(request)),
        };
        self.tasks.insert(name, AbortOnDropHandle::new(task));
    }

    fn open_after(&mut self, names: Vec<PolicyName>) {
        let serving = self.rollout().serving.clone();
        let mut verdicts = self.attempt.verdicts.subscribe();
        self.opening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let are_in = verdicts.wait_for(|all| names.iter().all(|name| all.contains_key(name)));
            drop(tokio::time::timeout(START, are_in).await);
            serving.open();
        })));
    }
}
