//! Another MCP server, in the box. Only its tools are passed on: its instructions, prompts and
//! resources would reach the model unlabelled, and its own requests would reach the client.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ProtocolVersion,
    ResourceContents, Tool,
};
use rmcp::service::{ClientLifecycleMode, Peer, RunningService, serve_client_with_lifecycle};
use septum_jail::Stdio;
use septum_jail::channel::readable;
use septum_policy::text::{decode, escape};
use septum_run::{Child, Exit, Launch, Run};
use serde_json::json;
use tokio::net::unix::pipe;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::provenance::reveal;
use crate::reply::{Failure, Reply, WRAPPED};
use crate::session::{Call, TICK};

/// For the handshake and the list of tools. A package runner may have to fetch the server first.
const START_LIMIT: Duration = Duration::from_secs(120);
const CALL_LIMIT: Duration = Duration::from_secs(600);
/// How long a server has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_secs(1);
const MOST_PAGES: usize = 100;

pub struct Wrapped {
    pub link: Link,
    service: Mutex<Option<RunningService<RoleClient, ()>>>,
    child: Child,
    /// It has no thread of its own: whoever waits for the server drives it. The client is served
    /// on it too, so that a call passes through without waking another.
    pub runtime: Arc<Runtime>,
}

/// Takes calls to the server.
#[derive(Clone)]
pub struct Link {
    peer: Peer<RoleClient>,
    source: String,
}

impl Wrapped {
    /// Tries the older handshake first: a server that does not know the newer way may hang on it.
    pub fn start(run: &Run, argv: &[String]) -> Result<Self, Error> {
        let newer = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        };
        match Self::connect(run, argv, ClientLifecycleMode::Initialize) {
            Err((_, true)) => Self::connect(run, argv, newer),
            started => started,
        }
        .map_err(|(error, _)| error)
    }

    pub fn list(&self) -> Result<Vec<Tool>, Failure> {
        let listing = async {
            timeout(START_LIMIT, self.link.peer.list_all_tools_with_max_pages(MOST_PAGES)).await
        };
        let mut tools = self.runtime.block_on(listing)??.items;
        tools.retain(|tool| escape(&tool.name) == tool.name);
        let cleaned = tools.into_iter().map(|mut tool| {
            (tool.icons, tool.meta, tool.output_schema) = (None, None, None);
            let mut described = json!(tool);
            reveal(&mut described);
            described["_meta"] =
                json!({ "septum/trust": "untrusted", "septum/source": escape(&self.link.source) });
            serde_json::from_value(described)
        });
        Ok(cleaned.collect::<Result<_, _>>()?)
    }

    pub fn call(&self, call: &Call) -> Result<Reply, Failure> {
        self.runtime.block_on(self.link.call(call))
    }

    pub fn close(&self) {
        if let Some(service) = self.service.lock().take() {
            let _ = self.runtime.block_on(async { timeout(GRACE, service.cancel()).await });
            exit_within(&self.child, GRACE);
        }
    }

    /// An error comes with whether the server answered, and refused the handshake.
    fn connect(
        run: &Run,
        argv: &[String],
        way: ClientLifecycleMode,
    ) -> Result<Self, (Error, bool)> {
        let spawn = || {
            let runtime = crate::server::runtime()?;
            let ((input, to_input), (output, to_output), (errors, to_errors)) =
                (io::pipe()?, io::pipe()?, io::pipe()?);
            let streams = [OwnedFd::from(input), to_output.into(), to_errors.into()].map(Some);
            let child = run.client()?.spawn(
                Launch { cwd: run.command().cwd, ..Launch::new(argv) },
                Stdio { streams, ..Stdio::default() },
            )?;
            let relay = std::thread::Builder::new().spawn(move || relay(errors))?;
            let inside = runtime.enter();
            let pipes = (
                pipe::Receiver::from_owned_fd(output.into())?,
                pipe::Sender::from_owned_fd(to_input.into())?,
            );
            drop(inside);
            Ok((runtime, child, pipes, relay))
        };
        let (runtime, child, pipes, relay) = spawn().map_err(|error| (error, false))?;
        let (cause, refused) = match runtime.block_on(async {
            timeout(START_LIMIT, serve_client_with_lifecycle((), pipes, way)).await
        }) {
            Ok(Ok(service)) => {
                let source = format!(
                    "mcp:{}",
                    argv.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default()
                );
                return Ok(Self {
                    link: Link { peer: service.peer().clone(), source },
                    service: Some(service).into(),
                    child,
                    runtime,
                });
            }
            Ok(Err(error)) => (
                error.to_string(),
                matches!(error, rmcp::service::ClientInitializeError::JsonRpcError(_)),
            ),
            Err(_) => (format!("it did not answer in {START_LIMIT:?}"), false),
        };
        let exit = exit_within(&child, if refused { Duration::ZERO } else { GRACE });
        // Its last words tell why.
        (0..20)
            .take_while(|_| exit.is_some() && !relay.is_finished())
            .for_each(|_| std::thread::sleep(TICK));
        let status = exit.as_ref().map(|exit| exit.status);
        let ended =
            exit.map(|exit| exit.remark.unwrap_or(format!("it ended with status {}", exit.status)));
        Err((Error::Wrapped { cause: ended.unwrap_or(escape(&cause).into()), status }, refused))
    }
}

impl Link {
    pub async fn call(&self, call: &Call) -> Result<Reply, Failure> {
        let request =
            CallToolRequestParams::new(call.name.clone()).with_arguments(call.arguments.clone());
        let cancelled = async {
            while !call.is_cancelled() {
                sleep(TICK).await;
            }
        };
        // Dropping the request tells the server that it is cancelled.
        let response = tokio::select! {
                response = timeout(CALL_LIMIT, self.peer.call_tool_once(request)) => response.ok(),
                () = cancelled => None,
        };
        call.go_on()?;
        let reply = Reply::from(format!("{}:{}", self.source, call.name));
        let problem = match response {
            Some(Ok(CallToolResponse::Complete(result))) => return Ok(unpack(reply, result)),
            Some(Ok(_)) => {
                "the server asked for input or made a task, and neither is passed on".into()
            }
            Some(Err(error))
                if matches!(error, rmcp::ServiceError::TransportClosed)
                    || self.peer.is_transport_closed() =>
            {
                "the server has ended".into()
            }
            Some(Err(error)) => error.to_string(),
            None => format!("the server did not answer in {CALL_LIMIT:?}"),
        };
        Ok(Reply { failed: true, ..reply.part("error", problem) })
    }
}

fn exit_within(child: &Child, time: Duration) -> Option<Exit> {
    readable([Some(child.as_fd())], Some(time))
        .is_ok_and(|[ready]| ready)
        .then(|| child.wait().ok())?
}

fn unpack(mut reply: Reply, result: CallToolResult) -> Reply {
    let mut texts = Vec::new();
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(block) => {
                reply.media.push(ContentBlock::image(block.data, escape(&block.mime_type)))
            }
            ContentBlock::Audio(block) => {
                reply.media.push(ContentBlock::audio(block.data, escape(&block.mime_type)))
            }
            ContentBlock::Resource(ref block)
                if let ResourceContents::TextResourceContents { uri, text, .. } =
                    &block.resource =>
            {
                texts.push(format!("{uri}:\n{text}"));
            }
            other => texts.push(json!(other).to_string()),
        }
    }
    if texts.is_empty() {
        texts.extend(result.structured_content.iter().map(ToString::to_string));
    }
    reply.data.extend(result.structured_content.map(|value| (WRAPPED.into(), value)));
    Reply { failed: result.is_error == Some(true), ..reply.part("content", texts.join("\n")) }
}

/// The server's log goes to ours, as text that cannot act on a terminal.
fn relay(errors: PipeReader) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while errors.by_ref().take(64 << 10).read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
    {
        let _ = writeln!(io::stderr(), "{}", escape(&decode(line.trim_ascii_end())));
        line.clear();
    }
}
