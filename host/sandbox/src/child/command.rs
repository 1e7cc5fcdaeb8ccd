//! The child's side: compile standard input to standard output, or exit at the memory limit.

use super::protocol::{COMPILED, HOST_FAILED, INVALID, OUT_OF_MEMORY};
use crate::error::printable_error;
use crate::limits::PASSIVE_ELEMENTS;
use crate::pool::pooled_engine;
use anyhow::{Context, anyhow, bail};
use rustix::process::{Resource, Rlimit, setrlimit};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::parent_id;
use std::process::exit;
use std::time::Duration;
use wasmparser::{ElementItems, ElementKind, Parser, Payload};
use wasmtime::Engine;
use wasmtime::component::Component;

/// A process can fill only a few MiB in this time.
const WATCH_INTERVAL: Duration = Duration::from_millis(5);

/// Runs the child. `arguments` are those after [`COMPILE_COMMAND`](super::protocol::COMPILE_COMMAND).
pub fn run_compile_command(arguments: &[OsString]) -> ! {
    let (engine, module) = match prepare(arguments) {
        Ok(prepared) => prepared,
        Err(error) => answer(HOST_FAILED, format!("{error:#}").as_bytes()),
    };
    match compile(&engine, &module) {
        Ok(compiled) => answer(COMPILED, &compiled),
        Err(error) => answer(INVALID, printable_error(&error).as_bytes()),
    }
}

fn answer(exit_code: i32, output: &[u8]) -> ! {
    let mut stdout = io::stdout();
    let written = stdout.write_all(output).and_then(|()| stdout.flush());
    exit(if written.is_ok() { exit_code } else { HOST_FAILED })
}

/// Puts the limits on, and then reads the module.
fn prepare(arguments: &[OsString]) -> anyhow::Result<(Engine, Vec<u8>)> {
    let [parent, max_memory] = arguments else { bail!("sakeeper runs this command itself") };
    let parent = parent.to_string_lossy().parse()?;
    let max_memory = max_memory.to_string_lossy().parse()?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // If Linux runs out of memory all the same, it should kill this process and not the parent.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    resident_memory().context("cannot measure its memory")?;
    std::thread::Builder::new().spawn(move || watch(parent, max_memory))?;

    let engine = pooled_engine().map_err(|error| anyhow!(printable_error(&error)))?;
    let mut module = Vec::new();
    io::stdin().read_to_end(&mut module)?;
    Ok((engine, module))
}

/// Ends the process when it has too much memory, or its parent is gone.
///
/// No rlimit can do this. Those count address space, of which the allocator and wasmtime reserve
/// gigabytes, and macOS ignores them. A container's limit counts resident memory, as this does.
fn watch(parent: u32, max_memory: usize) {
    while parent_id() == parent {
        if resident_memory().is_some_and(|bytes| bytes > max_memory) {
            exit(OUT_OF_MEMORY);
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
    exit(HOST_FAILED);
}

fn resident_memory() -> Option<usize> {
    Some(memory_stats::memory_stats()?.physical_mem)
}

fn compile(engine: &Engine, module: &[u8]) -> wasmtime::Result<Vec<u8>> {
    if count_passive_elements(module)? > PASSIVE_ELEMENTS {
        wasmtime::bail!("it has more than {PASSIVE_ELEMENTS} elements in passive segments");
    }
    // This also loads the code, so a component that does not fit the pool never reaches the parent.
    Component::new(engine, module)?.serialize()
}

/// They are the one part of an instance that neither the pool nor the store's limiter counts.
fn count_passive_elements(module: &[u8]) -> wasmparser::Result<u64> {
    let mut count = 0;
    for payload in Parser::new(0).parse_all(module) {
        let Payload::ElementSection(segments) = payload? else { continue };
        for segment in segments {
            let segment = segment?;
            if matches!(segment.kind, ElementKind::Passive) {
                let length = match segment.items {
                    ElementItems::Functions(items) => items.count(),
                    ElementItems::Expressions(_, items) => items.count(),
                };
                // An empty segment takes room too.
                count += u64::from(length.max(1));
            }
        }
    }
    Ok(count)
}
