//! WebSockets: relayed, scrubbed, recorded and played back.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sha1::{Digest, Sha1};
use tokio::io::{self as aio, AsyncRead, AsyncWrite, AsyncWriteExt};

use super::frames::{CLOSE, FINAL, Frame, Frames, PING, PONG};
use super::taping::Take;
use crate::secrets::Scrubber;
use crate::tape::{Event, Events};

pub async fn relay(
    client: OnUpgrade,
    server: OnUpgrade,
    mut scrubber: Option<Scrubber>,
    take: Take,
) -> io::Result<()> {
    let (mut client, mut server) = (opened(client).await?, opened(server).await?);
    if scrubber.is_none() && !take.is_on() {
        return aio::copy_bidirectional(&mut client, &mut server).await.map(drop);
    }
    let ((from_client, mut to_client), (from_server, mut to_server)) =
        (aio::split(client), aio::split(server));
    let outward = async {
        let mut frames = Frames::new(from_client);
        while let Some(frame) = frames.next().await? {
            if !frame.is_control() {
                take.append(|| Event::Message {
                    payload: frame.payload.clone(),
                    last: frame.is_final(),
                })?;
            }
            send(&mut to_server, &frame.encode()).await?;
        }
        to_server.shutdown().await
    };
    let inward = async {
        let mut frames = Frames::new(from_server);
        while let Some(mut frame) = frames.next().await? {
            match &mut scrubber {
                Some(scrubber) if frame.is_control() => {
                    frame.payload = scrubber.whole(&frame.payload).into();
                    frame.payload.truncate(125);
                }
                Some(scrubber) => {
                    let last = frame.is_final();
                    frame.payload = scrubber.push(frame.payload.into(), last).into();
                }
                None => {}
            }
            let bytes = frame.encode();
            if !frame.is_control() || frame.opcode() == CLOSE {
                take.append(|| Event::Received(bytes.clone()))?;
            }
            send(&mut to_client, &bytes).await?;
        }
        to_client.shutdown().await
    };
    tokio::try_join!(outward, inward).map(drop)
}

/// Sends the server's frames again, each once the client has sent as many messages as it had then.
pub async fn replay(client: OnUpgrade, events: Events) -> io::Result<()> {
    let (from_client, mut to_client) = aio::split(opened(client).await?);
    let mut frames = Frames::new(from_client);
    let mut closed = false;
    for event in events {
        match event? {
            Event::Received(frame) => {
                closed |= frame.first() == Some(&(FINAL | CLOSE));
                send(&mut to_client, &frame).await?;
            }
            Event::Message { last: true, .. } => skip_message(&mut frames, &mut to_client).await?,
            _ => {}
        }
    }
    // Let the client finish its half of the closing handshake.
    while closed && frames.next().await?.is_some_and(|frame| frame.opcode() != CLOSE) {}
    to_client.shutdown().await
}

/// The `Sec-WebSocket-Accept` for a client's key.
pub fn accept(key: &[u8]) -> String {
    const PROTOCOL_ID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    BASE64_STANDARD.encode(Sha1::new_with_prefix(key).chain_update(PROTOCOL_ID).finalize())
}

async fn opened(upgrade: OnUpgrade) -> io::Result<impl AsyncRead + AsyncWrite + Unpin> {
    upgrade.await.map(TokioIo::new).map_err(io::Error::other)
}

async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

async fn skip_message(
    frames: &mut Frames<impl AsyncRead + Unpin>,
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    loop {
        let frame = frames.next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        match frame.opcode() {
            PING => send(to, &Frame { flags: FINAL | PONG, mask: None, ..frame }.encode()).await?,
            CLOSE => return Err(io::ErrorKind::ConnectionAborted.into()),
            _ if frame.is_final() && !frame.is_control() => return Ok(()),
            _ => {}
        }
    }
}
