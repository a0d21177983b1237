//! `septum ui`: who can reach it, and the page in a browser.

mod access;
mod page;

use septum_testkit::Running;

use crate::*;

struct Dashboard {
    url: String,
    port: u16,
    token: String,
    _process: Running,
}

impl Dashboard {
    fn start(scene: &Scene) -> Self {
        let mut process = Running::spawn(scene.command(scene.binary()).arg("ui"));
        let url = process.line();
        let (port, path) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        let (port, token) = (port.parse().unwrap(), path.trim_end_matches('/').to_owned());
        Self { url, port, token, _process: process }
    }
}
