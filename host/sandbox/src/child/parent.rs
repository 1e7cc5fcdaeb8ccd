//! The parent's side: start the child, wait until the deadline, and load what it made.

use super::protocol::{COMPILE_COMMAND, COMPILED, HOST_FAILED, INVALID, OUT_OF_MEMORY};
use crate::error::{PolicyError, printable_error};
use crate::limits::Limits;
use rustix::process::Signal;
use sakeeper_engine::model::printable;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};
use wasmtime::Engine;
use wasmtime::component::Component;

const CHECK_EVERY: Duration = Duration::from_millis(20);

/// The child has ended and been waited for by the time this returns.
pub fn compile_in_child(
    engine: &Engine,
    module: &[u8],
    limits: &Limits,
    should_stop: &dyn Fn() -> bool,
) -> Result<Component, PolicyError> {
    let mut child = spawn(limits).map_err(host_error)?;
    let output = exchange(&mut child, module, limits, should_stop);
    if output.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(host_error)?;
    let output = output?;
    if status.code() != Some(COMPILED) {
        return Err(explain_failure(status, &output, limits));
    }
    #[allow(unsafe_code, reason = "wasmtime cannot verify native code")]
    // SAFETY: this same program serialised these bytes, they came through a pipe of our own, and
    // the exit code shows that they are whole.
    unsafe { Component::deserialize(engine, output) }
        .map_err(|error| PolicyError::Host(printable_error(&error)))
}

fn spawn(limits: &Limits) -> io::Result<Child> {
    Command::new(this_program()?)
        .arg0("sakeeper")
        .arg(COMPILE_COMMAND)
        .arg(std::process::id().to_string())
        .arg(limits.max_compile_memory.0.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        // A signal to the parent's group, as from Ctrl-C, must not look like a failed compilation.
        .process_group(0)
        .spawn()
}

fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // This is the running program, even after its file has been replaced or deleted.
        Ok(PathBuf::from("/proc/self/exe"))
    } else {
        std::env::current_exe()
    }
}

/// Sends the module, and returns all that the child writes. Kills the child at the deadline.
fn exchange(
    child: &mut Child,
    module: &[u8],
    limits: &Limits,
    should_stop: &dyn Fn() -> bool,
) -> Result<Vec<u8>, PolicyError> {
    let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(host_error(io::ErrorKind::BrokenPipe.into()));
    };
    let max_size = limits.max_compiled_size();
    let (sender, receiver) = mpsc::channel();
    let send_and_receive = move || {
        // This fails if the child has ended early, and then its exit code says why.
        let _ = stdin.write_all(module);
        drop(stdin);
        let mut output = Vec::new();
        let read = stdout.take(max_size.0 as u64 + 1).read_to_end(&mut output);
        let _ = sender.send(read.map(|_| output));
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, send_and_receive).map_err(host_error)?;
        let started = Instant::now();
        let error = loop {
            match receiver.recv_timeout(CHECK_EVERY) {
                Ok(Ok(output)) if output.len() <= max_size.0 => return Ok(output),
                Ok(Ok(_)) => break PolicyError::CompiledTooLarge(max_size),
                Ok(Err(error)) => break host_error(error),
                Err(_) if started.elapsed() >= limits.compile_timeout => {
                    break PolicyError::CompileTimedOut(limits.compile_timeout);
                }
                Err(_) if should_stop() => break PolicyError::CompileInterrupted,
                Err(_) => {}
            }
        };
        // That closes the pipes, which ends the thread.
        let _ = child.kill();
        Err(error)
    })
}

fn explain_failure(status: ExitStatus, output: &[u8], limits: &Limits) -> PolicyError {
    let message = || printable(&String::from_utf8_lossy(output));
    let signal = status.signal().and_then(Signal::from_named_raw);
    let was_killed = matches!(signal, Some(Signal::KILL | Signal::TERM));
    match status.code() {
        Some(INVALID) => PolicyError::InvalidModule(message()),
        Some(OUT_OF_MEMORY) => PolicyError::CompileOutOfMemory(limits.max_compile_memory),
        Some(HOST_FAILED) => PolicyError::Host(format!("the compiler failed: {}", message())),
        _ if was_killed => PolicyError::Host(format!("the compiler was killed ({status})")),
        _ => PolicyError::InvalidModule(format!("it crashed the compiler, with {status}")),
    }
}

fn host_error(error: io::Error) -> PolicyError {
    PolicyError::Host(format!("cannot run the compiler: {error}"))
}
