//! The local dashboard: a page embedded in the binary, and the JSON that it reads.
//!
//! It keeps nothing of its own. Each answer comes from the state directory or from a run's
//! supervisor, through the same calls that the command line makes.

mod activity;
mod api;
mod changes;
mod guard;
mod page;
mod runs;
mod timeline;
mod topic;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;

use axum::{Router, middleware};
use septum_run::store::Store;

use guard::Guard;

/// A dashboard that has its port, and is ready to serve.
pub struct Dashboard {
    store: Store,
    listener: TcpListener,
    guard: Arc<Guard>,
    _closed_to_boxes: UnixDatagram,
}

impl Dashboard {
    /// Listens on loopback. Port 0 picks a free one.
    pub fn bind(store: Store, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = listener.local_addr()?.port();
        let _closed_to_boxes = septum_run::network::close_to_boxes(port)?;
        // A box could have connected in the moment before the port was closed to it.
        listener.set_nonblocking(true)?;
        while listener.accept().is_ok() {}
        Ok(Self { store, listener, guard: Arc::new(Guard::new(port)?), _closed_to_boxes })
    }

    /// The page's address. It holds the token, and so gives control of every run.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Serves until the process ends.
    pub fn serve(self) -> io::Result<()> {
        let routes = Router::new()
            .nest(&self.guard.prefix(), page::routes().nest("/api", api::routes(self.store)))
            .layer(middleware::from_fn_with_state(self.guard, guard::admit));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        })
    }
}
