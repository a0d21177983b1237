//! Tests on the fake dialler.

mod addresses;
mod taping;

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fuzzing::rig::{OWN_ADDRESS, Rig};
use crate::tape::Tape;

impl Rig {
    /// The response to one request, which the server answers with `answer` if it arrives.
    async fn exchange(&self, host: &str, request: &str, answer: &str) -> String {
        let mut workload = self.connect(host).await;
        workload.write_all(request.as_bytes()).await.unwrap();
        let serve = async {
            let mut stream = loop {
                let (stream, _) = self.server.accept().await.unwrap();
                if stream.peek(&mut [0]).await.unwrap() > 0 {
                    break stream;
                }
            };
            read_through(&mut stream, &request.as_bytes()[request.len() - 4..]).await;
            stream.write_all(answer.as_bytes()).await.unwrap();
            std::future::pending().await
        };
        let mut response = String::new();
        tokio::select! {
            read = workload.read_to_string(&mut response) => drop(read.unwrap()),
            () = serve => {}
        }
        response
    }

    fn dialled(&self) -> Vec<String> {
        std::mem::take(&mut self.dialler.dialled.lock())
    }
}

async fn read_through(stream: &mut TcpStream, end: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end) {
        bytes.push(stream.read_u8().await.unwrap());
    }
    bytes
}
