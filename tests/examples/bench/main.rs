//! `make bench`: sakeeper beside kube-controller-manager. docs/performance.md gives the method.
//!
//! Usage: bench [compare [ROUNDS [NAMESPACES [PART...]]]] | copies [ROUNDS] | evaluate
//!              | objects [NAMESPACES] | policies [ROUNDS] | scale [NAMESPACES] | soak [MINUTES]
//!
//! The parts are default, distant, job, admission and crowd. For profiling, `BENCH_ONLY=Sakeeper` leaves
//! the other contenders out, and `BENCH_SAKEEPER_FLAGS` adds flags.

mod admission;
mod compare;
mod contender;
mod copies;
mod delay;
mod evaluate;
mod job;
mod job_setup;
mod objects;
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
        "compare" => {
            compare::run(number(1, 3), number(2, 10_000), arguments.get(3..).unwrap_or_default())
        }
        "copies" => copies::run(number(1, 3)),
        "objects" => objects::run(number(1, 10_000)),
        "policies" => policies::run(number(1, 3)),
        "scale" => scale::run(number(1, 50_000)),
        "soak" => soak::run(number(1, 30)),
        "evaluate" => evaluate::run(),
        other => panic!(
            "there is no benchmark {other:?}; choose compare, copies, evaluate, objects, policies, scale or soak"
        ),
    }
}
