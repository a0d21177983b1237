//! A witness shows what even the key's holder changed.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::thread;

use crate::*;

fn witnessed_by(address: &str) -> Options {
    Options { witness: Some(address.parse().unwrap()), ..Options::default() }
}

/// Answers one request with each status, and gives the bodies.
fn endpoint(statuses: &'static [u16]) -> (String, thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/in?token=canary", listener.local_addr().unwrap());
    let answer = move |status| {
        let (mut stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines().map(|line| line.unwrap());
        assert_eq!(lines.next().unwrap(), "POST /in?token=canary HTTP/1.1");
        let body = lines.find(|line| line.starts_with('{')).unwrap();
        write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").unwrap();
        body + "\n"
    };
    (address, thread::spawn(move || statuses.iter().map(answer).collect()))
}

/// Checks the log against what was `received`, then rewrites it with the key and checks again.
fn shows_a_rewrite(home: &Home, received: &[u8]) {
    let file = home.dir.path().join("received");
    fs::write(&file, received).unwrap();
    let anchors = &read_witnessed(&file).unwrap()[RUN];
    let against_witness = || verify(&home.path, Trust::Secret(home.ledger.key()), anchors).unwrap();
    assert_eq!(against_witness().status, Status::Whole);

    home.edit(|lines| lines.truncate(1));
    fs::remove_file(home.dir.path().join("ledger.jsonl")).unwrap();
    home.reopen().append_all(&vec![exec("/bin/innocent"); 5]).unwrap();
    assert_eq!(home.verify().fault, None, "the key's holder fools the local check");
    assert_eq!(blamed(against_witness()), (2, 6));
}

#[test]
fn an_http_witness_shows_a_log_signed_again() {
    let (home, (address, bodies)) = (Home::new(), endpoint(&[200, 204]));
    home.write(5, witnessed_by(&address)).finish().unwrap();
    shows_a_rewrite(&home, bodies.join().unwrap().as_bytes());
}

#[test]
fn a_syslog_witness_shows_a_log_signed_again() {
    let receive_two = |receive: &dyn Fn(&mut [u8]) -> usize| {
        let mut all = Vec::new();
        for _ in 0..2 {
            let mut datagram = [0; 1024];
            let length = receive(&mut datagram);
            all.extend([b"Jan  2 13:00:00 host ", &datagram[..length]].concat());
        }
        all
    };
    let home = Home::new();
    let path = home.dir.path().join("syslog");
    let local = UnixDatagram::bind(&path).unwrap();
    home.write(5, witnessed_by(&format!("syslog:{}", path.display()))).finish().unwrap();
    shows_a_rewrite(&home, &receive_two(&|buffer| local.recv(buffer).unwrap()));

    let (home, remote) = (Home::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    home.write(5, witnessed_by(&format!("syslog://{}", remote.local_addr().unwrap())))
        .finish()
        .unwrap();
    shows_a_rewrite(&home, &receive_two(&|buffer| remote.recv(buffer).unwrap()));
}

#[test]
fn a_witness_that_refuses_is_an_error_at_the_start_and_at_the_end() {
    let (home, (address, _server)) = (Home::new(), endpoint(&[302]));
    let refused = home.write(0, witnessed_by(&address)).append(&exec("x")).unwrap_err();
    assert!(matches!(refused, Error::Witness { .. }) && !refused.to_string().contains("canary"));

    let (home, (address, _server)) = (Home::new(), endpoint(&[200, 500]));
    assert!(matches!(home.write(2, witnessed_by(&address)).finish(), Err(Error::Witness { .. })));
    assert_eq!(home.verify().status, Status::Whole);
}

#[test]
fn only_known_addresses_name_a_witness() {
    for text in ["", "syslogd", "syslog:relative", "syslog://no-port", "ftp://a.test/", "a.test"] {
        assert!(text.parse::<Witness>().is_err(), "{text}");
    }
}
