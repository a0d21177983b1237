//! How near an address is to the host, which decides what it takes to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    /// Any rule that covers the name will do.
    Public,
    /// Takes a rule that names the host exactly.
    Private,
    /// The machine itself, its link or its cloud's metadata service. Takes a pin.
    Local,
}

pub fn zone(address: IpAddr) -> Zone {
    match address.to_canonical() {
        IpAddr::V4(address) => zone_v4(address),
        IpAddr::V6(address) => zone_v6(address),
    }
}

fn zone_v4(address: Ipv4Addr) -> Zone {
    match address.octets() {
        [0 | 127 | 224..=239, ..] | [169, 254, ..] | [255, 255, 255, 255] => Zone::Local,
        // The metadata services of Alibaba, Azure and Oracle.
        [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => Zone::Local,
        [10 | 240..=255, ..] | [172, 16..=31, ..] | [192, 168, ..] => Zone::Private,
        [100, 64..=127, ..] | [198, 18..=19, ..] | [192, 0, 0, _] => Zone::Private,
        _ if address.is_documentation() => Zone::Private,
        _ => Zone::Public,
    }
}

fn zone_v6(address: Ipv6Addr) -> Zone {
    let inner = |high: u16, low: u16| zone_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
        [0x64, 0xff9b, 1, _, _, _, high, low] => inner(high, low).max(Zone::Private),
        // The metadata services of AWS and Google.
        [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => Zone::Local,
        // Unique local, site-local, Teredo and documentation.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x2001, 0 | 0xdb8, ..] => Zone::Private,
        [0x2000..=0x3fff, ..] => Zone::Public,
        _ => Zone::Local,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_has_its_zone() {
        let zones = [
            (Zone::Public, "93.184.215.14 172.32.0.1 100.128.0.1 2606:4700::1 64:ff9b::808:808"),
            (Zone::Private, "10.0.0.1 172.31.9.9 192.168.1.1 100.64.0.1 198.19.0.1 fd12::1"),
            (Zone::Private, "::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:101:: 203.0.113.5"),
            (Zone::Local, "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 224.0.0.1 168.63.129.16"),
            (Zone::Local, "::1 :: fe80::1 ff02::1 fd00:ec2::254 ::ffff:127.0.0.1 ::127.0.0.1"),
            (Zone::Local, "64:ff9b::a9fe:a9fe 2002:7f00:1:: 64:ff9b:1::a9fe:a9fe"),
        ];
        for (expected, addresses) in zones {
            for address in addresses.split(' ') {
                assert_eq!(zone(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
