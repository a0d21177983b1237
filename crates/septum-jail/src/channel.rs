//! Typed messages, with descriptors, over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most descriptors in one message.
pub(crate) const SLOTS: usize = 32;
/// The longest message. A plan that hides a million files fits.
const LONGEST: u32 = 256 << 20;

/// One end of a conversation that sends `Out` and receives `In`.
#[derive(Debug)]
pub struct Channel<Out, In> {
    socket: UnixStream,
    messages: PhantomData<fn(Out) -> In>,
}

/// The descriptors that came with a message, in the slots that they were sent in.
#[derive(Debug)]
pub struct Descriptors(std::vec::IntoIter<Option<OwnedFd>>);

impl<Out: Serialize + DeserializeOwned, In: Serialize + DeserializeOwned> Channel<Out, In> {
    pub fn pair() -> io::Result<(Self, Channel<In, Out>)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((ours.into(), theirs.into()))
    }

    pub fn send(&self, message: &Out) -> io::Result<()> {
        self.send_with(message, &[])
    }

    /// Sends a message and descriptors. An empty slot arrives empty.
    pub fn send_with(&self, message: &Out, slots: &[Option<BorrowedFd>]) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - 8).map_err(io::Error::other)?;
        let filled = slots.iter().rev().fold(0, |bits, slot| bits << 1 | u32::from(slot.is_some()));
        frame[..4].copy_from_slice(&length.to_le_bytes());
        frame[4..8].copy_from_slice(&filled.to_le_bytes());

        let descriptors: Vec<BorrowedFd> = slots.iter().flatten().copied().collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SLOTS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let data = [IoSlice::new(rest)];
            let send =
                || rustix::net::sendmsg(&self.socket, &data, &mut control, SendFlags::NOSIGNAL);
            rest = &rest[retry_on_intr(send)?..];
            control.clear();
        }
        Ok(())
    }

    /// The next message, or `UnexpectedEof` once the other end has gone.
    pub fn receive(&self) -> io::Result<(In, Descriptors)> {
        let mut header = [[0; 4]; 2];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SLOTS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let read = retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(header.as_flattened_mut())];
            rustix::net::recvmsg(&self.socket, data, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        (&self.socket).read_exact(&mut header.as_flattened_mut()[read.bytes..])?;
        let [length, filled] = header.map(u32::from_le_bytes);

        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        if length > LONGEST || descriptors.len() != filled.count_ones() as usize {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "malformed message"));
        }
        let mut descriptors = descriptors.into_iter();
        let slots: Vec<_> = (0..SLOTS)
            .map(|slot| if filled >> slot & 1 == 1 { descriptors.next() } else { None })
            .collect();

        let mut body = Vec::with_capacity(length.min(64 << 10) as usize);
        (&self.socket).take(length.into()).read_to_end(&mut body)?;
        let message = postcard::from_bytes(&body)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok((message, Descriptors(slots.into_iter())))
    }
}

impl Descriptors {
    /// The next slot, which may be empty.
    pub fn optional(&mut self) -> Option<OwnedFd> {
        self.0.next().flatten()
    }

    /// The next slot, which must be filled.
    pub fn required(&mut self) -> io::Result<OwnedFd> {
        self.optional().ok_or_else(|| io::Error::other("a message lacks its descriptor"))
    }

    /// All filled slots that are left.
    pub fn rest(self) -> Vec<OwnedFd> {
        self.0.flatten().collect()
    }
}

impl<Out, In> From<UnixStream> for Channel<Out, In> {
    fn from(socket: UnixStream) -> Self {
        Self { socket, messages: PhantomData }
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Waits until one of the descriptors can be read or has been closed, and says which. An empty
/// slot is never ready.
pub fn readable<const N: usize>(
    slots: [Option<BorrowedFd>; N],
    timeout: Option<std::time::Duration>,
) -> io::Result<[bool; N]> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let mut polled: Vec<PollFd> =
        slots.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(std::array::from_fn(|slot| slots[slot].is_some() && ready.next() == Some(true)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn long_messages_and_empty_slots_arrive_as_sent() {
        let (left, right) = Channel::<Vec<u8>, ()>::pair().unwrap();
        let sender = std::thread::spawn(move || {
            left.send_with(&vec![7; 3 << 20], &[None, Some(left.as_fd()), None]).unwrap();
        });
        let (message, mut slots) = right.receive().unwrap();
        sender.join().unwrap();
        assert_eq!(message, vec![7; 3 << 20]);
        let filled = [(); 3].map(|()| slots.optional().is_some());
        assert_eq!(filled, [false, true, false]);
    }

    #[test]
    fn random_frames_are_refused_or_read_and_never_panic() {
        let mut seed = 0x5eed_u64;
        let mut refused = 0;
        for _ in 0..2000 {
            let mut next = || {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (seed >> 33) as u8
            };
            let length = next() % 48;
            let mut frame = vec![length, 0, 0, next() & 0x10, next() & 0x80, 0, 0, 0];
            frame.extend((0..length).map(|_| next() % 9));
            let (mut raw, other) = UnixStream::pair().unwrap();
            raw.write_all(&frame).unwrap();
            drop(raw);
            refused +=
                u32::from(Channel::<(), crate::protocol::Order>::from(other).receive().is_err());
        }
        assert!((1000..2000).contains(&refused), "{refused} of 2000 refused");
    }
}
