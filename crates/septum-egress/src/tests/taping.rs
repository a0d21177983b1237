use parking_lot::Mutex;
use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::*;
use crate::tape::{Asked, Event, Events, Player, Recorder, Track};

const HOST: &str = "8-8-4-4.test";
const POLICY: &str = "network.allow = ['8-8-4-4.test']
    secrets.TOKEN = { from = { env = 'TOKEN' }, hosts = ['8-8-4-4.test'] }";

type Stored = Arc<Mutex<Vec<Event>>>;

#[derive(Default)]
struct Memory(Mutex<Vec<(Asked, Stored)>>);

impl Recorder for Memory {
    fn begin(&self, asked: &Asked) -> io::Result<Box<dyn Track>> {
        let track = Stored::default();
        self.0.lock().push((asked.clone(), track.clone()));
        Ok(Box::new(track))
    }
}

impl Track for Stored {
    fn append(&mut self, event: Event) -> io::Result<()> {
        self.lock().push(event);
        Ok(())
    }
}

impl Player for Memory {
    fn stand_ins(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn answer(&self, asked: &Asked, body_sha256: [u8; 32]) -> Option<Events> {
        let events = self.0.lock().iter().find(|(was, _)| was.url == asked.url)?.1.lock().clone();
        let mut sent = Sha256::new();
        for event in &events {
            if let Event::Sent(bytes) = event {
                sent.update(bytes);
            }
        }
        (sent.finalize()[..] == body_sha256).then(|| Box::new(events.into_iter().map(Ok)) as Events)
    }
}

#[tokio::test]
async fn a_replay_gives_what_was_recorded_and_reaches_nothing() {
    let post = |body| {
        format!("POST /v1?q=1 HTTP/1.1\r\nConnection: close\r\nContent-Length: 4\r\n\r\n{body}")
    };
    let answer = "HTTP/1.1 201 Created\r\nContent-Length: 26\r\n\r\na-fake-token-for-this-test";
    let tape = Arc::new(Memory::default());
    let live = Rig::new(POLICY, Tape::Record(tape.clone()))
        .await
        .exchange(HOST, &post("ping"), answer)
        .await;
    assert!(live.contains("201") && live.contains("\r\n\r\nseptum_"), "{live}");
    assert_eq!(tape.0.lock()[0].0.url, "http://8-8-4-4.test:80/v1?q=1");

    let rig = Rig::new(POLICY, Tape::Replay(tape)).await;
    let again = rig.exchange(HOST, &post("ping"), "").await;
    assert_eq!(again.to_lowercase(), live.to_lowercase());
    assert!(rig.exchange(HOST, &post("pong"), "").await.starts_with("HTTP/1.1 502"));
    let mut raw = rig.connect(HOST).await;
    raw.write_all(b"SSH-2.0-client\r\n").await.unwrap();
    assert!(raw.read_u8().await.is_err());
    assert!(rig.dialled().is_empty() && rig.dialler.looked_up.lock().is_empty());
}

#[tokio::test]
async fn a_request_that_a_secret_rule_refuses_is_not_on_the_tape() {
    let tape = Arc::new(Memory::default());
    let rig = Rig::new(POLICY, Tape::Record(tape.clone())).await;
    let request = "GET / HTTP/1.1\r\nConnection: close\r\nX-Api-Key: theirs\r\n\r\n";
    assert!(rig.exchange(HOST, request, "").await.starts_with("HTTP/1.1 403"));
    assert!(tape.0.lock().is_empty());
}

#[tokio::test]
async fn a_websocket_replays_in_step_with_its_client() {
    const MASKED_HI: &[u8] = b"\x81\x82\x01\x02\x03\x04ik";
    let open = async |rig: &Rig| {
        let mut client = rig.connect(HOST).await;
        let upgrade = "GET /ws HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
            Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
        client.write_all(upgrade.as_bytes()).await.unwrap();
        client
    };
    let tape = Arc::new(Memory::default());
    let rig = Rig::new(POLICY, Tape::Record(tape.clone())).await;
    let mut client = open(&rig).await;
    let (mut server, _) = rig.server.accept().await.unwrap();
    read_through(&mut server, b"\r\n\r\n").await;
    server
        .write_all(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        .await
        .unwrap();
    read_through(&mut client, b"\r\n\r\n").await;
    client.write_all(MASKED_HI).await.unwrap();
    assert_eq!(read_through(&mut server, b"ik").await, MASKED_HI);
    server.write_all(b"\x01\x06a-fake\x80\x15-token-for-this-test.").await.unwrap();
    let live = read_through(&mut client, b".").await;
    assert!(live.starts_with(b"\x01\x00\x80\x1bseptum_"), "{}", live.escape_ascii());

    let mut client = open(&Rig::new(POLICY, Tape::Replay(tape)).await).await;
    let head = String::from_utf8(read_through(&mut client, b"\r\n\r\n").await).unwrap();
    assert!(head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "{head}");
    assert!(client.try_read(&mut [0]).is_err(), "the answer came before the question");
    client.write_all(MASKED_HI).await.unwrap();
    assert_eq!(read_through(&mut client, b".").await, live);
}
