//! An HTTP server on loopback, whose every answer is different.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub struct Web {
    pub port: u16,
    seen: Arc<Mutex<Vec<String>>>,
    thread: Option<JoinHandle<()>>,
}

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, seen) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<String>>>::default());
        let requests = seen.clone();
        let serve = move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                if head == ["STOP"] {
                    return;
                }
                let mut requests = requests.lock().unwrap();
                requests.push(head.join("\n"));
                let body = format!("answer {}\n", requests.len());
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
                );
            }
        };
        Self { port, seen, thread: Some(std::thread::spawn(serve)) }
    }

    /// The name and port by which a box with [`Self::pin`] knows it.
    pub fn host(&self) -> String {
        format!("api.test:{}", self.port)
    }

    pub fn pin() -> [&'static str; 2] {
        ["--resolve", "api.test=127.0.0.1"]
    }

    /// The head of each request; an empty one for a connection without any.
    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap().write_all(b"STOP\r\n\r\n").unwrap();
        self.thread.take().unwrap().join().unwrap();
    }
}
