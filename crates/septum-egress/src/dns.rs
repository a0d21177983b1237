//! The box's resolver. No packet of the box is ever passed on.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use septum_policy::{Capability, HostName, Reach, Request, Verdict};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;

use crate::subject::Subject;

/// The name server that the box's `resolv.conf` must name. Its `lo` has this address.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// Names get the addresses above the resolver's, in 198.18.0.0/15, which is reserved for tests of
/// network equipment. Past this many names the oldest address is used again.
const NAMES: usize = 16_384;
const HEADER: usize = 12;
const TYPE_A: [u8; 4] = [0, 1, 0, 1];

/// Which made-up address stands for which name.
#[derive(Default)]
pub struct Names {
    slots: Vec<HostName>,
    slot_of: HashMap<HostName, u32>,
    given: usize,
}

impl Names {
    pub fn name_at(&self, address: Ipv4Addr) -> Option<&HostName> {
        self.slots.get(address.to_bits().checked_sub(RESOLVER.to_bits() + 1)? as usize)
    }

    fn address_of(&mut self, name: &HostName) -> Ipv4Addr {
        let slot = self.slot_of.get(name).copied().unwrap_or_else(|| {
            let slot = self.given % NAMES;
            self.given += 1;
            match self.slots.get_mut(slot) {
                Some(oldest) => drop(self.slot_of.remove(&std::mem::replace(oldest, name.clone()))),
                None => self.slots.push(name.clone()),
            }
            self.slot_of.insert(name.clone(), slot as u32);
            slot as u32
        });
        Ipv4Addr::from_bits(RESOLVER.to_bits() + 1 + slot)
    }
}

pub async fn serve(subject: Arc<Subject>, socket: UdpSocket) {
    let (socket, room) = (Arc::new(socket), Arc::new(Semaphore::new(256)));
    let mut packet = [0; 512];
    while let Ok(turn) = room.clone().acquire_owned().await {
        let Ok((length, from)) = socket.recv_from(&mut packet).await else { continue };
        let Some(question) = Question::parse(&packet[..length]) else { continue };
        let (subject, socket) = (subject.clone(), socket.clone());
        tokio::spawn(async move {
            let address = look_up(&subject, &question.name).await;
            let _ = socket.send_to(&question.reply(address), from).await;
            drop(turn);
        });
    }
}

async fn look_up(subject: &Subject, name: &str) -> Option<Ipv4Addr> {
    let run = &subject.run;
    // Reverse lookups come from servers and tools that only want to print an address.
    if name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa") {
        return None;
    }
    let Some(host) = name.parse::<HostName>().ok().filter(|host| host.ip().is_none()) else {
        if !run.watch.just_denied(name) {
            let mut request = Request::new(Capability::NetworkConnect, name, "resolve");
            request.details.host = Some(name.to_owned());
            subject.refuse(&request, "this is not a host name");
        }
        return None;
    };
    let pinned = run.policy.network.resolve.contains_key(&host);
    if host.is_local() && !pinned {
        return Some(Ipv4Addr::LOCALHOST);
    }
    // A pinned name needs no lookup, and a denial of its `connect` can name the port.
    if !pinned {
        let request = Request::resolve(&host);
        let due = match subject.policy.preview(&request) {
            Verdict::Allow => !subject.names.lock().slot_of.contains_key(&host),
            _ if run.watch.just_denied(host.as_str()) => return None,
            _ => true,
        };
        if due {
            subject.decide(&request).ok()?;
        }
    }
    let address = subject.names.lock().address_of(&host);
    // A mistyped name should fail as one. But where a person or a rule has yet to agree to a
    // request, even the name must not leave.
    let open = !pinned
        && !run.replays()
        && subject.policy.reach(&host, 443) == Reach::Whole
        && subject.policy.preview(&Request::connect(&host, 443)) == Verdict::Allow;
    (!open || run.outside.may_exist(&host).await).then_some(address)
}

pub struct Question {
    /// Labels joined by dots, in lower case, with every odd byte written as `\xNN`.
    pub name: String,
    /// The packet, up to the end of its one question.
    wire: Vec<u8>,
}

impl Question {
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let (header, mut rest) = packet.split_first_chunk::<HEADER>()?;
        let standard_query = header[2] & 0xf8 == 0;
        if !standard_query || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        // A length above 63 is a pointer, and a first name has nothing to point at.
        while let (&length @ 1..=63, after) = rest.split_first()? {
            let label;
            (label, rest) = after.split_at_checked(length.into())?;
            let text = label.to_ascii_lowercase().escape_ascii().to_string();
            labels.push(text.replace('.', r"\x2e"));
        }
        let [0, _, _, _, _, after @ ..] = rest else { return None };
        Some(Self { name: labels.join("."), wire: packet[..packet.len() - after.len()].to_vec() })
    }

    /// A known name has an `A` record and no other; any other name does not exist.
    pub fn reply(self, address: Option<Ipv4Addr>) -> Vec<u8> {
        const AUTHORITATIVE_REPLY: u8 = 0x84;
        const RECURSION_AVAILABLE: u8 = 0x80;
        const NO_SUCH_NAME: u8 = 3;

        let mut wire = self.wire;
        wire[2] = AUTHORITATIVE_REPLY | (wire[2] & 1);
        wire[3] = RECURSION_AVAILABLE | if address.is_some() { 0 } else { NO_SUCH_NAME };
        wire[6..HEADER].fill(0);
        if let Some(address) = address.filter(|_| wire.ends_with(&TYPE_A)) {
            wire[7] = 1;
            wire.extend([0xc0, HEADER as u8]);
            wire.extend(TYPE_A);
            wire.extend(60_u32.to_be_bytes());
            wire.extend(4_u16.to_be_bytes());
            wire.extend(address.octets());
        }
        wire
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\x12\x34\x01\x20\0\x01\0\0\0\0\0\x01\x03ApI\x04test\0\0\x01\0\x01\
        \0\0\x29\x04\xd0\0\0\0\0\0\0";

    #[test]
    fn a_reply_repeats_the_question_as_asked() {
        let question = Question::parse(QUERY).unwrap();
        assert_eq!(question.name, "api.test");
        assert_eq!(
            question.reply(Some(Ipv4Addr::new(198, 18, 0, 2))),
            b"\x12\x34\x85\x80\0\x01\0\x01\0\0\0\0\x03ApI\x04test\0\0\x01\0\x01\
            \xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc6\x12\0\x02"
        );
    }

    #[test]
    fn a_dot_inside_a_label_does_not_make_two_labels() {
        let query = b"\0\0\0\0\0\x01\0\0\0\0\0\0\x08api.test\0\0\x01\0\x01";
        assert!(Question::parse(query).unwrap().name.parse::<HostName>().is_err());
    }

    #[test]
    fn the_table_of_names_is_bounded_and_stays_consistent() {
        let mut names = Names::default();
        for n in 0..NAMES + 10 {
            let name = format!("h{n}.test").parse().unwrap();
            let address = names.address_of(&name);
            assert_eq!(names.name_at(address), Some(&name));
            assert_eq!(names.address_of(&name), address);
        }
        assert_eq!((names.slots.len(), names.slot_of.len()), (NAMES, NAMES));
        assert_eq!(names.name_at(RESOLVER), None);
    }
}
