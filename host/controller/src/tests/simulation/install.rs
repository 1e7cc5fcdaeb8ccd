//! One controller, stepped at random, whose writes the judge sees.

use super::judge::Judge;
use crate::cluster::Failure;
use crate::tests::process::Process;
use crate::tests::server::Delivery;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use std::rc::Rc;
use std::sync::Arc;

const WORKERS: usize = 2;

pub struct Install {
    pub process: Rc<Process>,
    workers: [Option<LocalBoxFuture<'static, ()>>; WORKERS],
    rng: Rng,
}

impl Install {
    /// Gives some of its writes a fault.
    pub fn new(process: Process, is_ours: bool, judge: &Arc<Mutex<Judge>>, mut rng: Rng) -> Self {
        let (judge, mut faults) = (judge.clone(), rng.fork());
        *process.server.rule.lock() = Box::new(move |objects, namespace, change| {
            let mut judge = judge.lock();
            let delivery = match faults.u8(..16) {
                0 if !judge.is_calm => Delivery::ReplyLost,
                1 if !judge.is_calm => {
                    return Delivery::Refused(Failure::Status {
                        code: 500,
                        message: String::new(),
                    });
                }
                _ => Delivery::Delivered,
            };
            if matches!(delivery, Delivery::ReplyLost) {
                judge.tally.count("lost replies");
            }
            if objects.is_needless(namespace, change) {
                judge.tally.count("dry runs");
            } else if objects.is_as_expected(namespace, change) {
                judge.check_write(is_ours, objects, namespace, change);
            }
            delivery
        });
        Self { process: Rc::new(process), workers: Default::default(), rng }
    }

    pub fn is_busy(&self) -> bool {
        self.workers.iter().any(Option::is_some)
    }

    /// Polls a worker or the policy controller, or delivers an event. False if there is nothing left.
    pub fn step(&mut self) -> bool {
        let mut choices = [0, 1, 2, 3, 4, 5];
        self.rng.shuffle(&mut choices);
        choices.into_iter().any(|choice| match choice {
            0..WORKERS => self.step_worker(choice),
            5 => self.process.step_policies(),
            _ => self.deliver(),
        })
    }

    /// Each kind has a watch of its own, so any may be ahead of the others.
    fn deliver(&mut self) -> bool {
        let server = &self.process.server;
        self.rng.choice(server.kinds_behind()).is_some_and(|kind| server.deliver(kind))
    }

    fn step_worker(&mut self, index: usize) -> bool {
        let process = self.process.clone();
        let worker = &mut self.workers[index];
        if worker.is_none() {
            let Some((namespace, _)) = process.namespaces.queue.take().now_or_never() else {
                return false;
            };
            *worker = Some(async move { _ = process.reconcile(namespace).await }.boxed_local());
        }
        worker.take_if(|reconcile| reconcile.now_or_never().is_some());
        true
    }
}
