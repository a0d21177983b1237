//! Fuzz targets for what this crate reads from the box and from servers. `fuzz/` runs them.
#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

pub(crate) mod rig;

use std::time::Duration;

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

pub use rig::Judge;
use rig::{Rig, TOKEN};

use crate::RESOLVER;
use crate::dns::Question;
use crate::http::frames::Frames;
use crate::opening::Opening;
use crate::tape::Tape;

/// A name is plain text, and a reply repeats its question and draws no reply.
pub fn dns(packet: &[u8]) {
    let Some(question) = Question::parse(packet) else { return };
    let name = question.name.clone();
    assert!(name.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
    let mut reply = question.reply(Some(RESOLVER));
    assert!(Question::parse(&reply).is_none());
    reply[2] = 0;
    assert_eq!(Question::parse(&reply).unwrap().name, name);
}

/// A hello is never relayed unchecked, and no later byte changes the name found in it.
pub fn opening(bytes: &[u8]) {
    let whole = Opening::of(bytes);
    assert!(!(matches!(whole, Opening::Other | Opening::Http) && bytes.starts_with(&[0x16, 3])));
    if let named @ Opening::Tls(_) = Opening::of(&bytes[..bytes.len() * 3 / 4]) {
        assert!(whole == named || whole == Opening::Malformed);
    }
}

/// Frames that are written out again are read as the same frames.
pub fn websocket(bytes: &[u8]) {
    let rewrite = async |bytes: &[u8]| {
        let (mut frames, mut written) = (Frames::new(bytes), Vec::new());
        while let Ok(Some(frame)) = frames.next().await {
            written.extend(frame.encode());
        }
        written
    };
    runtime().block_on(async {
        let once = rewrite(bytes).await;
        assert_eq!(rewrite(&once).await, once);
    });
}

/// The box sends what comes before a line `==>`, and the server answers with the rest, in which
/// `$KEY` is the real key. No request arrives that policy denies, and the key does not come back.
pub fn http(bytes: &[u8]) {
    const HOST: &str = "8-8-4-4.test";
    const POLICY: &str = "network.allow = ['GET,POST 8-8-4-4.test/open/**']
        network.body.hooks = { to = ['POST 8-8-4-4.test/open/json'], refuse = ['**/hook'] }
        secrets.TOKEN = { from = { env = 'TOKEN' }, hosts = ['8-8-4-4.test'] }";
    if memmem::find(bytes, TOKEN.as_bytes()).is_some() {
        return;
    }
    let cut = memmem::find(bytes, b"\n==>\n").unwrap_or(bytes.len());
    let (sent, mut answer) = (&bytes[..cut], bytes.get(cut + 5..).unwrap_or_default().to_vec());
    while let Some(at) = memmem::find(&answer, b"$KEY") {
        answer.splice(at..at + 4, TOKEN.bytes());
    }
    let exchange = async {
        let (rig, mut servers) = (Rig::new(POLICY, Tape::Off).await, JoinSet::new());
        let (mut workload, mut came_back) = (rig.connect(HOST).await, Vec::new());
        let talk = async {
            let _ = (workload.write_all(sent).await, workload.shutdown().await);
            workload.read_to_end(&mut came_back).await
        };
        let serve = async {
            while let Ok((stream, _)) = rig.server.accept().await {
                servers.spawn(answer_once(stream, answer.clone()));
            }
        };
        tokio::select! {
            _ = talk => {}
            () = serve => {}
        }
        assert!(memmem::find(&came_back, TOKEN.as_bytes()).is_none(), "the key came back");
        for arrived in servers.join_all().await {
            check_head(&String::from_utf8_lossy(&arrived), HOST);
        }
    };
    let patient = async { tokio::time::timeout(Duration::from_secs(20), exchange).await };
    runtime().block_on(patient).expect("the proxy went on after both peers had hung up");
}

/// Gives all that arrived.
async fn answer_once(mut stream: tokio::net::TcpStream, answer: Vec<u8>) -> Vec<u8> {
    let mut arrived = Vec::new();
    let _ = stream.read_buf(&mut arrived).await;
    let _ = (stream.write_all(&answer).await, stream.shutdown().await);
    let _ = stream.read_to_end(&mut arrived).await;
    arrived
}

/// Reads a request's head as a lenient server would.
fn check_head(arrived: &str, host: &str) {
    let Some((head, _)) = arrived.split_once("\r\n\r\n") else { return };
    let (first, fields) = head.split_once("\r\n").unwrap_or((head, ""));
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
    if method == "PRI" {
        return;
    }
    let path = target.split('?').next().unwrap();
    assert!(["GET", "POST"].contains(&&*method.to_ascii_uppercase()), "{head}");
    assert!(path == "/open" || path.starts_with("/open/"), "{head}");
    assert!(!percent_encoding::percent_decode_str(path).decode_utf8_lossy().contains("/../"));
    let fields = fields.to_ascii_lowercase();
    let all = |name| fields.split(['\r', '\n']).filter_map(|it| it.strip_prefix(name)).collect();
    let [hosts, lengths, codings]: [Vec<_>; 3] =
        ["host: ", "content-length:", "transfer-encoding:"].map(all);
    assert!(matches!(hosts[..], [one] if one.starts_with(host)), "{head}");
    assert!(lengths.len() + codings.len() <= 1, "{head}");
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
