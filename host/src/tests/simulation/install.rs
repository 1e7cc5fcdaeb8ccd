//! One controller, stepped at random, whose writes the judge sees.

use super::judge::Judge;
use crate::cluster::Failure;
use crate::tests::objects::{ACCOUNT, BINDING, NAMESPACE};
use crate::tests::process::{Fate, Process};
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
    /// Gives some of its writes a bad fate.
    pub fn new(process: Process, is_ours: bool, judge: &Arc<Mutex<Judge>>, mut rng: Rng) -> Self {
        let (judge, mut fates) = (judge.clone(), rng.fork());
        *process.writer.rule.lock() = Box::new(move |objects, namespace, change| {
            let mut judge = judge.lock();
            let fate = match fates.u8(..16) {
                0 if !judge.is_calm => Fate::ReplyLost,
                1 if !judge.is_calm => {
                    return Fate::Refused(Failure::Status { code: 500, message: String::new() });
                }
                _ => Fate::Delivered,
            };
            if matches!(fate, Fate::ReplyLost) {
                judge.tally.count("lost replies");
            }
            if objects.is_as_expected(namespace, change) {
                judge.check_write(is_ours, objects, namespace, change);
            }
            fate
        });
        Self { process: Rc::new(process), workers: Default::default(), rng }
    }

    pub fn is_busy(&self) -> bool {
        self.workers.iter().any(Option::is_some)
    }

    /// Polls a worker or delivers an event. False if there is nothing left.
    pub fn step(&mut self) -> bool {
        let mut choices = [0, 1, 2, 3, 4];
        self.rng.shuffle(&mut choices);
        choices.into_iter().any(|choice| match choice {
            0..WORKERS => self.step_worker(choice),
            kind => self.process.writer.deliver([NAMESPACE, ACCOUNT, BINDING][kind - WORKERS]),
        })
    }

    fn step_worker(&mut self, index: usize) -> bool {
        let (process, worker) = (self.process.clone(), &mut self.workers[index]);
        if worker.is_none() {
            let Some((namespace, _)) = process.reconciler.queue.take().now_or_never() else {
                return false;
            };
            *worker = Some(async move { _ = process.turn_at(namespace).await }.boxed_local());
        }
        worker.take_if(|turn| turn.now_or_never().is_some());
        true
    }
}
