//! WebSocket frames, read only as far as scrubbing and recording need.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

/// A longer frame is passed on as several.
const PIECE: u64 = 64 * 1024;
pub const FINAL: u8 = 0x80;
const CONTROL: u8 = 0x08;
pub const CLOSE: u8 = 0x08;
pub const PING: u8 = 0x09;
pub const PONG: u8 = 0x0a;

pub struct Frame {
    /// The final bit, the extensions' bits and the opcode.
    pub flags: u8,
    pub mask: Option<[u8; 4]>,
    /// Not masked.
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn opcode(&self) -> u8 {
        self.flags & 0x0f
    }

    pub fn is_control(&self) -> bool {
        self.flags & CONTROL != 0
    }

    pub fn is_final(&self) -> bool {
        self.flags & FINAL != 0
    }

    pub fn encode(&self) -> Vec<u8> {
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

pub struct Frames<R> {
    from: BufReader<R>,
    /// The flags, the mask and the unread length of a frame that is being passed on in pieces.
    unfinished: Option<(u8, Option<[u8; 4]>, u64)>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(from: R) -> Self {
        Self { from: BufReader::new(from), unfinished: None }
    }

    pub async fn next(&mut self) -> io::Result<Option<Frame>> {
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
}
