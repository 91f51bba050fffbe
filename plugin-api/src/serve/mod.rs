//! The plugin's side of a call: what [`export_plugin!`](crate::export_plugin) expands to.

mod boundary;
mod json;
mod log;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

pub use boundary::table;
pub(crate) use json::sample_answers;
use serde_json::Value;

use self::json::Reply;
use crate::{Error, ErrorKind, Message, Plugin, Probed, Ran, Request, Result, Run, Session, Sink, Transport};

thread_local! {
    // The host makes every call from one thread, so a session needn't be `Send`.
    static SESSION: RefCell<Option<Box<dyn Session>>> = const { RefCell::new(None) };
}

/// Answers one request through `transport`, whatever the plugin does.
pub(crate) fn answer<P: Plugin>(request: Result<Request>, transport: &mut dyn Transport) {
    let outcome = catch_unwind(AssertUnwindSafe(|| handle::<P>(request?, transport))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Panic, format!("the plugin panicked: {}", text.unwrap_or("no message"))))
    });
    let message = match outcome {
        Ok(reply) => Message { reply: Some(reply), ..Message::default() },
        Err(error) => Message { error: Some(error), ..Message::default() },
    };
    crate::sink::send(transport, &message);
}

fn handle<P: Plugin>(request: Request, transport: &mut dyn Transport) -> Result<Value> {
    let plugin = P::default();
    let reply = match request {
        Request::Describe => Reply::Describe(json::manifest(P::MANIFEST)?),
        Request::Samples(request) => {
            write_samples(P::SAMPLES, &request.dir)?;
            Reply::Samples(sample_answers(P::SAMPLE_ANSWERS)?)
        }
        Request::Probe(request) => Reply::Probe(Probed { claims: plugin.probe(&request.files)? }),
        Request::Import(request) => Reply::Import(plugin.import(&request, &mut Sink::new(transport))?),
        Request::Devices(request) => Reply::Devices(plugin.devices(&request)?),
        Request::Open(request) => {
            let (session, opened) = plugin.open(&request)?;
            SESSION.set(Some(session));
            Reply::Open(opened)
        }
        Request::Run(request) => Reply::Run(
            SESSION.with_borrow_mut(|session| run(&mut **session.as_mut().ok_or_else(no_session)?, &request))?,
        ),
        Request::Finish(request) => Reply::Finish(SESSION.take().ok_or_else(no_session)?.finish(&request)?),
        Request::Targets(request) => Reply::Targets(plugin.targets(&request)?),
        Request::Compile(request) => Reply::Compile(plugin.compile(&request)?),
        Request::Environment(request) => Reply::Environment(plugin.environment(&request)?),
        Request::Inspect(request) => Reply::Inspect(plugin.inspect(&request)?),
        Request::Unknown => return Err(Error::unsupported("the plugin doesn't know this verb")),
    };
    reply.encode()
}

fn run(session: &mut dyn Session, request: &Run) -> Result<Ran> {
    if let Some(inputs) = &request.inputs {
        session.set_inputs(inputs)?;
    }
    let elapsed_ns = session.run(request)?.as_nanos().try_into().unwrap_or(u64::MAX);
    let outputs = request.outputs_dir.as_ref().map(|dir| session.write_outputs(dir)).transpose()?;
    Ok(Ran { elapsed_ns, outputs: outputs.unwrap_or_default() })
}

fn no_session() -> Error {
    Error::invalid("no model is open")
}

pub(crate) fn write_samples(samples: &[(&str, &[u8])], dir: &Path) -> Result<()> {
    for (name, content) in samples {
        let path = dir.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&path, content))
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}
