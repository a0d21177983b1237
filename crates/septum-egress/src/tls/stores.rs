//! The files through which the box's tools trust what the host trusts, and the run's authority.
//!
//! They are made empty, so that they can be mounted, and are filled while the box is being built.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::trust::{self, BUNDLE_VARIABLES, HostTrust, NODE_VARIABLE};
use super::{Authority, java};
use crate::Furnishings;
use crate::egress::HostEnv;

pub struct Stores {
    bundle: Store,
    node: Store,
    java: Option<Store>,
}

/// Dropping it removes its name on the host. The box's mounts keep the file.
struct Store {
    path: PathBuf,
    file: File,
}

impl Stores {
    pub fn create(
        directory: &Path,
        host_env: &HostEnv,
        furnishings: &mut Furnishings,
    ) -> io::Result<Self> {
        let directory = directory.canonicalize()?;
        let mut create = |name: &str, variables: &[&str], covered: Vec<PathBuf>| {
            let (path, inside) = (directory.join(name), format!("/run/septum/{name}"));
            let file = File::create_new(&path)?;
            file.set_permissions(Permissions::from_mode(0o644))?;
            furnishings.env.extend(variables.iter().map(|name| (name.to_string(), inside.clone())));
            if !variables.is_empty() {
                furnishings.files.push((path.clone(), inside.into()));
            }
            furnishings.covers.extend(covered.into_iter().map(|theirs| (path.clone(), theirs)));
            io::Result::Ok(Store { path, file })
        };
        let system = trust::system_bundle().map(PathBuf::from).into_iter().collect();
        let java = Some(java::stores(host_env)).filter(|stores| !stores.is_empty());
        Ok(Self {
            bundle: create("ca-bundle.pem", &BUNDLE_VARIABLES, system)?,
            node: create("ca-extra.pem", &[NODE_VARIABLE], Vec::new())?,
            java: java.map(|stores| create("cacerts", &[], stores)).transpose()?,
        })
    }

    pub fn fill(&self, authority: &Authority, host_env: &HostEnv) -> io::Result<()> {
        let mut trust = HostTrust::read(host_env);
        trust.add(authority.certificate());
        let (bundle, node) = (&self.bundle.file, &self.node.file);
        if let Some(mut system) = trust.system {
            io::copy(&mut system, &mut &*bundle)?;
            if trust.node_lacks_system {
                system.rewind()?;
                io::copy(&mut system, &mut &*node)?;
            }
        }
        [bundle, node].into_iter().try_for_each(|mut file| file.write_all(&trust.added))?;
        self.java.as_ref().map_or(Ok(()), |java| java::write_store(bundle, &java.file))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
