//! OpenClaw's folders, and where a path in its configuration leads.

use std::path::{Path, PathBuf};

use super::keys::{Keys, dotted};
use super::variables::from_environment;
use crate::base::diagnostic::Result;
use crate::base::files::Location;

/// The folder with OpenClaw's default workspaces, its skills and its `.env`.
pub(super) fn state_folder(config_folder: &Path) -> PathBuf {
    // Only under that variable is the configuration anywhere but in the state folder.
    let usual = from_environment("OPENCLAW_CONFIG_PATH").map(|_| "~/.openclaw".into());
    let named = from_environment("OPENCLAW_STATE_DIR").or(usual);
    named.map_or_else(|| config_folder.into(), |path| locate(path.trim()).path)
}

/// A relative path starts from the current directory, as it does in OpenClaw.
pub(super) fn locate(written: impl Into<PathBuf>) -> Location {
    let mut location = Location { is_imported: true, ..written.into().into() };
    if let (Ok(rest), Some(home)) =
        (location.path.strip_prefix("~"), from_environment("OPENCLAW_HOME"))
    {
        location.path = Path::new(home.trim()).join(rest);
    }
    location.anchor(Path::new(""));
    location
}

/// `name` in `folder`.
pub(super) fn inside(folder: &Location, name: &str) -> Location {
    locate(Path::new(&folder.written).join(name))
}

impl Keys<'_> {
    pub fn path(&mut self, pointer: &str) -> Result<Option<Location>> {
        Ok(self.text(pointer)?.map(|path| self.locate(path, pointer)))
    }

    pub fn paths(&mut self, pointer: &str) -> Result<Vec<Location>> {
        let paths = self.texts(pointer)?.into_iter().flatten();
        Ok(paths.map(|path| self.locate(path, pointer)).collect())
    }

    fn locate(&mut self, written: String, pointer: &str) -> Location {
        let location = locate(written);
        // A variable that is not set has a warning of its own.
        if location.path.is_relative() && !location.written.starts_with("${") {
            self.warn(
                format!(
                    "`{}` is relative, so it depends on the current directory",
                    dotted(pointer)
                ),
                "write it from `~` or `/`, or start the host where OpenClaw starts",
            );
        }
        location
    }
}
