//! Medians, spread and ratios, as a table and a chart.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Sakeeper,
    /// kube-controller-manager with its rate limit lifted.
    Peer,
    PeerAtDefaults,
    Ceiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Throughput,
    FirstAccount,
    Cpu,
    Memory,
    IdleMedian,
    IdleTail,
    SweepTail,
    Evaluation,
    Swap,
    Restart,
    NeedlessWrites,
    Takeover,
}

const EVERYONE: [(Who, &str); 4] = [
    (Who::Sakeeper, "sakeeper"),
    (Who::Peer, "Peer, unthrottled"),
    (Who::PeerAtDefaults, "Peer, defaults"),
    (Who::Ceiling, "Bare client"),
];

impl Measure {
    fn title(self) -> &'static str {
        match self {
            Self::Throughput => "Accounts a second, cold start",
            Self::FirstAccount => "Start to first account, ms",
            Self::Cpu => "CPU for the cold start, s",
            Self::Memory => "Peak RSS, MiB",
            Self::IdleMedian => "New namespace, idle, p50, ms",
            Self::IdleTail => "New namespace, idle, p99, ms",
            Self::SweepTail => "New namespace, in sweep, p99, ms",
            Self::Evaluation => "One evaluation, 20 rules, µs",
            Self::Swap => "Swap to a new module, ms",
            Self::Restart => "Restart to ready, ms",
            Self::NeedlessWrites => "Account writes in both",
            Self::Takeover => "SIGTERM to standby serving, ms",
        }
    }
}

/// Each target: a measure, whom it is divided by, and whether it must be at least or at most a bound.
const TARGETS: [(Measure, Option<Who>, char, f64); 12] = [
    (Measure::Throughput, Some(Who::Peer), '≥', 2.5),
    (Measure::Throughput, Some(Who::Ceiling), '≥', 0.9),
    (Measure::Cpu, Some(Who::Peer), '≤', 0.4),
    (Measure::Memory, Some(Who::Peer), '≤', 0.45),
    (Measure::IdleMedian, Some(Who::Peer), '≤', 1.1),
    (Measure::IdleTail, Some(Who::Peer), '≤', 1.1),
    (Measure::SweepTail, Some(Who::Peer), '≤', 0.02),
    (Measure::Evaluation, None, '≤', 100.0),
    (Measure::Swap, None, '≤', 2000.0),
    (Measure::Restart, None, '≤', 2000.0),
    (Measure::NeedlessWrites, None, '≤', 0.0),
    (Measure::Takeover, None, '≤', 1000.0),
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

#[derive(Default)]
pub struct Results(BTreeMap<Measure, BTreeMap<Who, Vec<f64>>>);

impl Results {
    pub fn add(&mut self, measure: Measure, who: Who, value: f64) {
        eprintln!("  {who:?}: {}: {}", measure.title(), figure(value));
        self.0.entry(measure).or_default().entry(who).or_default().push(value);
    }

    fn median(&self, measure: Measure, who: Who) -> f64 {
        percentile(&self.0[&measure][&who], 50)
    }

    pub fn print(&self) {
        println!(
            "| Median (least–most) | {} |\n|---|---|---|---|---|",
            EVERYONE.map(|(_, name)| name).join(" | ")
        );
        for (measure, samples) in &self.0 {
            let cell = |(who, _)| {
                let figures = samples
                    .get(&who)
                    .map(|values| [50, 0, 100].map(|p| figure(percentile(values, p))));
                figures
                    .map(|[median, least, most]| format!("{median} ({least}–{most})"))
                    .unwrap_or_default()
            };
            println!("| {} | {} |", measure.title(), EVERYONE.map(cell).join(" | "));
        }
        println!("\n| sakeeper's | Divided by | Is | Target | Met |\n|---|---|---|---|---|");
        for (measure, against, sign, bound) in TARGETS {
            let value = self.median(measure, Who::Sakeeper)
                / against.map_or(1.0, |who| self.median(measure, who));
            let met = if sign == '≥' { value >= bound } else { value <= bound };
            let against = against.map_or("", |who| EVERYONE[who as usize].1);
            let verdict = if met { "yes" } else { "**no**" };
            println!(
                "| {} | {against} | {} | {sign} {bound} | {verdict} |",
                measure.title(),
                figure(value)
            );
        }
    }

    pub fn chart(&self) -> String {
        let (mut body, mut y) = (String::new(), 4);
        for measure in [Measure::Throughput, Measure::Cpu, Measure::Memory, Measure::SweepTail] {
            y += 24;
            body += &format!(
                "<text x=\"12\" y=\"{y}\" font-weight=\"bold\">{}</text>\n",
                measure.title()
            );
            // The peer at its defaults has fewer namespaces, so only its rate compares.
            let comparable =
                |who: &&Who| measure == Measure::Throughput || **who != Who::PeerAtDefaults;
            let bars: Vec<(Who, f64)> = self.0[&measure]
                .keys()
                .filter(comparable)
                .map(|&who| (who, self.median(measure, who)))
                .collect();
            let longest = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
            for (who, value) in bars {
                y += 20;
                let (width, fill) = (
                    400.0 * value / longest,
                    if who == Who::Sakeeper { "#1f6feb" } else { "#9aa4af" },
                );
                body += &format!(
                    "<text x=\"12\" y=\"{y}\">{}</text><rect x=\"140\" y=\"{}\" width=\"{width:.0}\" height=\"14\" \
                     fill=\"{fill}\"/><text x=\"{:.0}\" y=\"{y}\">{}</text>\n",
                    EVERYONE[who as usize].1,
                    y - 12,
                    146.0 + width,
                    figure(value),
                );
            }
            y += 8;
        }
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"600\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n",
            y + 8
        )
    }
}
