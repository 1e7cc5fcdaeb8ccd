//! `make bench`: sakeeper beside kube-controller-manager. docs/performance.md gives the method.
//!
//! Usage: bench compare [ROUNDS [NAMESPACES]] | copies [ROUNDS] | evaluate | policies [ROUNDS] | scale | soak [MINUTES]
//!
//! For profiling, `cold [NAMESPACES]` runs one part with sakeeper alone.

mod compare;
mod contender;
mod copies;
mod evaluate;
mod observer;
mod policies;
mod report;
mod scale;
mod soak;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number =
        |index: usize, default| arguments.get(index).map_or(default, |text| text.parse().unwrap());
    match arguments.first().map_or("compare", String::as_str) {
        "compare" => compare::run(number(1, 3), number(2, 10_000)),
        "cold" => {
            compare::cold_start(report::Who::Sakeeper, number(1, 10_000), &mut Default::default())
        }
        "copies" => copies::run(number(1, 3)),
        "policies" => policies::run(number(1, 3)),
        "scale" => scale::run(),
        "soak" => soak::run(number(1, 10)),
        "evaluate" => evaluate::run(),
        other => panic!(
            "there is no benchmark {other:?}; choose compare, copies, evaluate, policies, scale or soak"
        ),
    }
}
