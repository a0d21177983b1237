//! Extended attributes.

use rustix::fs::{self, XattrFlags};
use rustix::io::Errno;

use super::root::{Raw, magic};
use super::{Node, RelPath, Root};
use crate::error::Result;

/// The overlay's own bookkeeping, which means nothing outside its upper layer.
const OVERLAY: &[u8] = b"user.overlay.";
const MAX_ATTRIBUTE: usize = 1 << 16;

impl Root {
    /// An entry's extended attributes in order, apart from the overlay's.
    pub fn attributes(&self, path: &RelPath, node: &Node) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut keys = self.attribute_names(path)?;
        keys.retain(|key| !key.starts_with(OVERLAY));
        keys.sort();
        keys.into_iter().map(|key| Ok((key.clone(), self.attribute(path, node, &key)?))).collect()
    }

    /// The value of an attribute that the entry has.
    pub fn attribute(&self, path: &RelPath, node: &Node, key: &[u8]) -> Result<Vec<u8>> {
        self.with_access(path, node, || {
            self.by_path(path, |at| {
                let mut value = Vec::with_capacity(MAX_ATTRIBUTE);
                fs::lgetxattr(at, key, rustix::buffer::spare_capacity(&mut value))?;
                Ok(value.as_slice().to_vec())
            })
        })
    }

    pub fn attribute_names(&self, path: &RelPath) -> Result<Vec<Vec<u8>>> {
        let names = self.by_path(path, |at| {
            let mut names = Vec::new();
            match fs::llistxattr_query(at) {
                Ok(0) | Err(Errno::OPNOTSUPP) => return Ok(names),
                size => names.reserve(size? + 256),
            }
            fs::llistxattr(at, rustix::buffer::spare_capacity(&mut names))?;
            Ok(names)
        })?;
        Ok(names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect())
    }

    /// Not every filesystem, and not every caller, can set every attribute.
    pub fn set_attributes(&self, path: &RelPath, attributes: &[(Vec<u8>, Vec<u8>)]) {
        for (key, value) in attributes {
            let _ =
                self.by_path(path, |at| fs::lsetxattr(at, &key[..], value, XattrFlags::empty()));
        }
    }

    /// Removes the overlay's attributes from an entry, and says whether it had any.
    pub fn unmark(&self, path: &RelPath, node: &Node) -> Result<bool> {
        let mut keys = self.attribute_names(path)?;
        keys.retain(|key| key.starts_with(OVERLAY));
        for key in &keys {
            let remove = || self.by_path(path, |at| fs::lremovexattr(at, &key[..]));
            self.with_access(path, node, remove)?;
        }
        Ok(!keys.is_empty())
    }

    /// Attributes obey the entry's own mode.
    fn with_access<T>(
        &self,
        path: &RelPath,
        node: &Node,
        action: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match action() {
            Err(error) if error.is(Errno::ACCESS) && node.is_dir() => {
                self.unlock(path);
                action()
            }
            Err(error) if error.is(Errno::ACCESS) => {
                self.set_mode(path, node.mode | 0o600)?;
                let result = action();
                self.set_mode(path, node.mode).and(result)
            }
            other => other,
        }
    }

    /// Calls `action` with a short path to the entry, for the `l*xattr` calls: they take no
    /// directory descriptor, and the entry's own path may be too long or lead through a link.
    fn by_path<T>(&self, path: &RelPath, action: impl Fn(&[u8]) -> Raw<T>) -> Result<T> {
        self.at("use the attributes of", path, |dir, name| {
            action(&[magic(&dir).as_bytes(), b"/", name].concat())
        })
    }
}
