//! Output that waits until the messages are back in their queue, so that a slow reader of it holds none.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::fd::AsFd,
};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::output::write;

/// More goes to a temporary file, which has no name and ends with the process.
const IN_MEMORY: usize = 4 << 20;
const ADVICE: &str =
    "could not keep the output in a temporary file; redirect it to a file, or set TMPDIR to a folder with room";

/// `None` if the output is a file, which never keeps us waiting.
pub struct Spool(Option<SpooledTempFile>);

impl Spool {
    pub fn new() -> Self {
        let output = io::stdout().as_fd().try_clone_to_owned().and_then(|output| File::from(output).metadata());
        Self((!output.is_ok_and(|output| output.is_file())).then(|| SpooledTempFile::new(IN_MEMORY)))
    }

    /// The text must be harmless already.
    pub fn add(&mut self, text: &str) -> Result<()> {
        self.0.as_mut().map_or_else(|| write(text), |kept| kept.write_all(text.as_bytes()).context(ADVICE))
    }

    pub fn print(self) -> Result<()> {
        let Some(mut kept) = self.0 else { return Ok(()) };
        kept.rewind().context(ADVICE)?;
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = kept.read(&mut chunk).context(ADVICE)? {
            write(&chunk[..length])?;
        }
        Ok(())
    }
}
