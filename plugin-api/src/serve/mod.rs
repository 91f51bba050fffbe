//! The plugin's side of a call: what [`export_plugin!`](crate::export_plugin) expands to.

mod boundary;
mod log;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

pub use boundary::table;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Error, ErrorKind, Message, Plugin, Probed, Ran, Request, Result, Run, SamplesWritten, Session, Sink, Transport,
};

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
    match request {
        Request::Describe => serde_json::from_str(P::MANIFEST)
            .map_err(|error| Error::failed(format!("the plugin's manifest is not JSON: {error}"))),
        Request::Samples(request) => {
            write_samples(P::SAMPLES, &request.dir)?;
            reply(sample_answers::<P>()?)
        }
        Request::Probe(request) => reply(Probed { claims: plugin.probe(&request.files)? }),
        Request::Import(request) => reply(plugin.import(&request, &mut Sink::new(transport))?),
        Request::Devices(request) => reply(plugin.devices(&request)?),
        Request::Open(request) => {
            let (session, opened) = plugin.open(&request)?;
            SESSION.set(Some(session));
            reply(opened)
        }
        Request::Run(request) => {
            reply(SESSION.with_borrow_mut(|session| run(&mut **session.as_mut().ok_or_else(no_session)?, &request))?)
        }
        Request::Finish(request) => reply(SESSION.take().ok_or_else(no_session)?.finish(&request)?),
        Request::Targets(request) => reply(plugin.targets(&request)?),
        Request::Compile(request) => reply(plugin.compile(&request)?),
        Request::Environment(request) => reply(plugin.environment(&request)?),
        Request::Inspect(request) => reply(plugin.inspect(&request)?),
        Request::Unknown => Err(Error::unsupported("the plugin doesn't know this verb")),
    }
}

fn run(session: &mut dyn Session, request: &Run) -> Result<Ran> {
    if let Some(inputs) = &request.inputs {
        session.set_inputs(inputs)?;
    }
    let elapsed_ns = session.run(request)?.as_nanos().try_into().unwrap_or(u64::MAX);
    let outputs = request.outputs_dir.as_ref().map(|dir| session.write_outputs(dir)).transpose()?;
    Ok(Ran { elapsed_ns, outputs: outputs.unwrap_or_default() })
}

pub(crate) fn sample_answers<P: Plugin>() -> Result<SamplesWritten> {
    let answers = serde_json::from_str(P::SAMPLE_ANSWERS)
        .map_err(|error| Error::failed(format!("the answers of the plugin's samples are malformed: {error}")))?;
    Ok(SamplesWritten { answers })
}

fn no_session() -> Error {
    Error::invalid("no model is open")
}

fn reply(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).map_err(|error| Error::failed(format!("cannot encode the reply: {error}")))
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
