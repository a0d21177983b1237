//! Both ends of terminated TLS, and the trust that the box needs for it.

mod authority;
mod java;
mod stores;
mod trust;
mod verifier;

use std::sync::{Arc, LazyLock};

use rustls::CipherSuite;
use rustls::crypto::{CryptoProvider, ring};

pub use authority::Authority;
pub use stores::Stores;
pub use verifier::Verifier;

pub const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

/// AES-128 comes first: terminating does the work twice, and it is the fastest.
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "the post-quantum provider needs a C build")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.sort_by_key(|one| one.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
});
