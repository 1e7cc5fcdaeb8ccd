//! Each round's figures, and the ratios within rounds with their intervals.

use Measure::*;
use Who::*;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Sakeeper,
    /// kube-controller-manager with its rate limit lifted.
    Peer,
    Bare,
    /// sakeeper, with the chart's `webhook.enabled: false`.
    WebhookOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Rate,
    Cpu,
    ServerCpu,
    Memory,
    IdleMedian,
    IdleTail,
    DistantRate,
    JobRate,
    JobCpu,
    JobServerCpu,
    JobMemory,
    JobIdleTail,
    JobSweepTail,
    JobSweepCreate,
    AccountIdleTail,
    AccountSweepTail,
    Listing,
    Restart,
    Swap,
    CrowdMemory,
}

impl Measure {
    fn title(self) -> &'static str {
        match self {
            Rate => "Bare `default`: accounts a second",
            Cpu => "Bare `default`: CPU, s",
            ServerCpu => "Bare `default`: the control plane's CPU, s",
            Memory => "Bare `default`: peak RSS, MiB",
            IdleMedian => "New namespace when idle: p50, ms",
            IdleTail => "New namespace when idle: p99, ms",
            DistantRate => "20 ms away: accounts a second",
            JobRate => "Whole job: writes a second",
            JobCpu => "Whole job: CPU, s",
            JobServerCpu => "Whole job: the control plane's CPU, s",
            JobMemory => "Whole job: peak RSS, MiB",
            JobIdleTail => "Whole job: new namespace when idle, p99, ms",
            JobSweepTail => "Whole job: new namespace in the sweep, p99, ms",
            JobSweepCreate => "Of that, creating the namespace, p99, ms",
            AccountIdleTail => "Creating an account when idle, p99, ms",
            AccountSweepTail => "Creating an account in the sweep, p99, ms",
            Listing => "Whole job: listing the objects, ms",
            Restart => "Whole job: restart to ready, ms",
            Swap => "Whole job: a swap that changes nothing, ms",
            CrowdMemory => "Other people's objects: peak RSS, MiB",
        }
    }
}

/// sakeeper's figure, and what it is divided by.
const RATIOS: [(Measure, (Measure, Who)); 18] = [
    (Rate, (Rate, Bare)),
    (Rate, (Rate, Peer)),
    (Cpu, (Cpu, Peer)),
    (Memory, (Memory, Peer)),
    (IdleMedian, (IdleMedian, Peer)),
    (IdleTail, (IdleTail, Peer)),
    (DistantRate, (DistantRate, Bare)),
    (DistantRate, (DistantRate, Peer)),
    (JobRate, (JobRate, Bare)),
    (JobServerCpu, (JobServerCpu, Bare)),
    (JobMemory, (Memory, Peer)),
    (JobSweepTail, (JobIdleTail, Sakeeper)),
    (AccountIdleTail, (AccountIdleTail, WebhookOff)),
    (AccountSweepTail, (AccountSweepTail, WebhookOff)),
    (Restart, (Listing, Bare)),
    (Swap, (Listing, Bare)),
    (ServerCpu, (ServerCpu, Bare)),
    (CrowdMemory, (CrowdMemory, Peer)),
];

/// By nearest rank.
pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

/// Three significant digits, or all the whole ones.
pub fn figure(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.log10().floor()).max(0.0) };
    format!("{value:.*}", decimals as usize)
}

/// The geometric mean of some ratios, and the ends of its 95% interval by Student's t.
pub fn interval(ratios: &[f64]) -> [f64; 3] {
    const T: [f64; 10] = [f64::NAN, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];
    let (logs, count) = (|| ratios.iter().map(|ratio| ratio.ln()), ratios.len() as f64);
    let mean = logs().sum::<f64>() / count;
    let variance = logs().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = T[ratios.len().min(T.len()) - 1] * (variance / count).sqrt();
    [mean, mean - margin, mean + margin].map(f64::exp)
}

/// A value for each round.
#[derive(Default)]
pub struct Results(BTreeMap<Measure, BTreeMap<Who, Vec<f64>>>);

impl Results {
    pub fn add(&mut self, measure: Measure, who: Who, value: f64) {
        eprintln!("  {who:?}: {}: {}", measure.title(), figure(value));
        self.0.entry(measure).or_default().entry(who).or_default().push(value);
    }

    pub fn print(&self) {
        println!("| Median | sakeeper | Peer | Bare client | Webhook off |\n|---|---|---|---|---|");
        for (measure, samples) in &self.0 {
            let median = |who| Some(figure(percentile(samples.get(&who)?, 50)));
            let cells =
                [Sakeeper, Peer, Bare, WebhookOff].map(|who| median(who).unwrap_or_default());
            println!("| {} | {} |", measure.title(), cells.join(" | "));
        }
        println!("\n| sakeeper's | Against | Ratio (95% interval) |\n|---|---|---|");
        let of = |measure, who| self.0.get(&measure)?.get(&who);
        for (measure, (other, who)) in RATIOS {
            let Some((ours, theirs)) = of(measure, Sakeeper).zip(of(other, who)) else { continue };
            let ratios =
                Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
            let against = match (other, who) {
                (Listing, _) => "Listing",
                (_, Sakeeper) => "When idle",
                (_, Peer) => "Peer",
                (_, Bare) => "Bare client",
                (_, WebhookOff) => "Webhook off",
            };
            let [mean, low, high] = interval(&ratios).map(figure);
            println!("| {} | {against} | {mean} ({low}–{high}) |", measure.title());
        }
    }
}
