//! WebSocket frames, read only as far as scrubbing and recording need.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sha1::{Digest, Sha1};
use tokio::io::{self as aio, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::taping::Take;
use crate::secrets::Scrubber;
use crate::tape::{Event, Events};

/// A longer frame is passed on as several.
const PIECE: u64 = 64 * 1024;
const FINAL: u8 = 0x80;
const CONTROL: u8 = 0x08;
const CLOSE: u8 = 0x08;
const PING: u8 = 0x09;
const PONG: u8 = 0x0a;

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
            Event::Message { last: true, .. } => frames.skip_message(&mut to_client).await?,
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

struct Frame {
    /// The final bit, the extensions' bits and the opcode.
    flags: u8,
    mask: Option<[u8; 4]>,
    /// Not masked.
    payload: Vec<u8>,
}

impl Frame {
    fn opcode(&self) -> u8 {
        self.flags & 0x0f
    }

    fn is_control(&self) -> bool {
        self.flags & CONTROL != 0
    }

    fn is_final(&self) -> bool {
        self.flags & FINAL != 0
    }

    fn encode(&self) -> Vec<u8> {
        let (mut bytes, length) = (vec![self.flags], self.payload.len());
        match length {
            0..126 => bytes.push(length as u8),
            126..=0xffff => bytes.extend([126].into_iter().chain((length as u16).to_be_bytes())),
            _ => bytes.extend([127].into_iter().chain((length as u64).to_be_bytes())),
        }
        if let Some(mask) = self.mask {
            bytes[1] |= 0x80;
            bytes.extend(mask);
        }
        let start = bytes.len();
        bytes.extend(&self.payload);
        toggle(&mut bytes[start..], self.mask);
        bytes
    }
}

fn toggle(payload: &mut [u8], mask: Option<[u8; 4]>) {
    payload.iter_mut().zip(mask.iter().flatten().cycle()).for_each(|(byte, mask)| *byte ^= mask);
}

struct Frames<R> {
    from: BufReader<R>,
    /// The flags, the mask and the unread length of a frame that is being passed on in pieces.
    unfinished: Option<(u8, Option<[u8; 4]>, u64)>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    fn new(from: R) -> Self {
        Self { from: BufReader::new(from), unfinished: None }
    }

    async fn next(&mut self) -> io::Result<Option<Frame>> {
        let (mut flags, mask, length) = match self.unfinished.take() {
            Some(rest) => rest,
            None => match self.from.read_u16().await.map(u16::to_be_bytes) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                Err(error) => return Err(error),
                Ok([flags, size]) => {
                    let length = match size & 0x7f {
                        126 => self.from.read_u16().await?.into(),
                        127 => self.from.read_u64().await?,
                        short => short.into(),
                    };
                    let masked = size & 0x80 != 0;
                    let mask =
                        if masked { Some(self.from.read_u32().await?.to_be_bytes()) } else { None };
                    (flags, mask, length)
                }
            },
        };
        if length > PIECE {
            // A continuation has no opcode. The mask stays in step, since four divides a piece.
            self.unfinished = Some((flags & FINAL, mask, length - PIECE));
            flags &= !FINAL;
        }
        let mut payload = vec![0; length.min(PIECE) as usize];
        self.from.read_exact(&mut payload).await?;
        toggle(&mut payload, mask);
        Ok(Some(Frame { flags, mask, payload }))
    }

    async fn skip_message(&mut self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        loop {
            let frame = self.next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
            match frame.opcode() {
                PING => {
                    send(to, &Frame { flags: FINAL | PONG, mask: None, ..frame }.encode()).await?
                }
                CLOSE => return Err(io::ErrorKind::ConnectionAborted.into()),
                _ if frame.is_final() && !frame.is_control() => return Ok(()),
                _ => {}
            }
        }
    }
}
