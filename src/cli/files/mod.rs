//! Manifests, read as kubectl and the API server would read them.

mod document;
mod manifest;
mod node;
mod resources;

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

pub use self::manifest::Manifest;
use self::resources::Resources;
use crate::topology::FieldError;

#[derive(clap::Args)]
pub struct FileFlags {
    /// A YAML or JSON file, a folder of them, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

impl FileFlags {
    /// Every RetryTopology in the files, or the fault of each one that is refused.
    pub fn read(&self) -> Result<Vec<Manifest>> {
        let mut resources = Resources::default();
        for path in &self.paths {
            if path.as_os_str() == "-" {
                resources.read("<stdin>", io::stdin().lock());
                continue;
            }
            for file in self.files(path)? {
                let opened = File::open(&file).with_context(|| format!("could not read {}", file.display()))?;
                resources.read(&file.display().to_string(), opened);
            }
        }
        resources.finish()
    }

    fn files(&self, path: &Path) -> Result<Vec<PathBuf>> {
        if !path.is_dir() {
            return Ok(vec![path.to_owned()]);
        }
        let walk = walkdir::WalkDir::new(path).max_depth(if self.recursive { usize::MAX } else { 1 });
        let entries: Vec<_> = walk.sort_by_file_name().into_iter().collect::<Result<_, _>>()?;
        let is_manifest = |path: &PathBuf| {
            path.is_file()
                && path.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
        };
        Ok(entries.into_iter().map(walkdir::DirEntry::into_path).filter(is_manifest).collect())
    }
}

/// Of two resources that want one queue on one broker, only the first would get it.
pub fn check_distinct<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Result<()> {
    let mut taken = HashMap::new();
    for manifest in manifests {
        for queue in manifest.topology.names.queues() {
            if let Some(first) = taken.insert((&manifest.spec.vhost, queue.clone()), manifest) {
                let message =
                    format!("queue {queue:?} also belongs to {}; use another name", first.place("metadata.name"));
                bail!(manifest.refusal(&FieldError::new("spec.queue.name", message)));
            }
        }
    }
    Ok(())
}
