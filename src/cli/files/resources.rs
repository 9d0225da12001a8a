//! The RetryTopology resources of all the files, within limits on how much they are.

use std::io;

use anyhow::{Result, ensure};

use super::{
    document::{self, Fault},
    manifest::Manifest,
    node::Node,
};

const MAX_COUNT: usize = 10_000;
/// In MiB, by `Node::size`. The first leaves room for the largest spec that the operator takes.
const MAX_SIZE: usize = 4;
const MAX_TOTAL_SIZE: usize = 64;

#[derive(Default)]
pub struct Resources {
    manifests: Vec<Manifest>,
    faults: Vec<String>,
    size: usize,
}

impl Resources {
    pub fn read(&mut self, file: &str, reader: impl io::Read) {
        if let Err((line, fault)) = document::read(reader, |object| self.add(file, object)) {
            self.faults.push(format!("{file}:{line}: {fault}"));
        }
    }

    /// Past a limit, the rest of the file is not read.
    fn add(&mut self, file: &str, object: Node) -> Result<(), Fault> {
        if !Manifest::is_one(&object) {
            return Ok(());
        }
        let size = object.size();
        if size > MAX_SIZE << 20 {
            let advice = "use fewer headers and arguments, each a string, a whole number or a boolean";
            return Err((
                object.line,
                format!("this resource would take more than {MAX_SIZE} MiB of memory; {advice}"),
            ));
        }
        self.size += size;
        if self.size > MAX_TOTAL_SIZE << 20 || self.manifests.len() + self.faults.len() >= MAX_COUNT {
            let fault =
                format!("the input has more than {MAX_COUNT} resources, or {MAX_TOTAL_SIZE} MiB of them once read");
            return Err((object.line, format!("{fault}; give fewer at a time")));
        }
        match Manifest::read(file, object) {
            Ok(manifest) => self.manifests.push(manifest),
            Err(fault) => self.faults.push(fault.to_string()),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Manifest>> {
        ensure!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        ensure!(!self.manifests.is_empty(), "the input holds no RetryTopology");
        Ok(self.manifests)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::*;
    use crate::api::odd;

    const SOUND: &str = "apiVersion: retrytopology.dev/v1alpha1
kind: RetryTopology
metadata: {name: orders, labels: {team: shop}}
spec:
  connection: &connection {secretRef: {name: rabbitmq}}
  retry:
    delays: [1s, 2s]
  bindings:
    - exchange: shop
      headers: {region: eu}
";

    /// Either resources or refusals, of which each names a line of the file.
    fn read(file: &[u8]) -> Result<(), TestCaseError> {
        let mut resources = Resources::default();
        // The plugin parses on its main thread, whose stack is larger than a test's.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(8 << 20);
            thread.spawn_scoped(scope, || resources.read("odd", file)).unwrap();
        });
        let lines = file.split(|byte| b"\r\n".contains(byte)).count() + 1;
        for fault in &resources.faults {
            let line = fault.strip_prefix("odd:").and_then(|rest| rest.split(':').next()?.parse().ok());
            prop_assert!(line.is_some_and(|line| (1..=lines).contains(&line)), "{fault}");
        }
        Ok(())
    }

    fn scrap() -> impl Strategy<Value = Vec<u8>> {
        let syntax = [
            "\n",
            "\r",
            "\t",
            "  ",
            "---\n",
            "...\n",
            "- ",
            ": ",
            "? ",
            "[",
            "]",
            "{",
            "}",
            ",",
            "\"",
            "'",
            "#",
            "|",
            ">",
            "&a ",
            "*a",
            "*connection",
            "<<: *connection\n",
            "!!binary ",
            "!x ",
            "~",
            ".inf",
            "1e999",
            "0o7",
            "\u{feff}",
            "kind: List\n",
            "items:\n",
            "%YAML 1.1\n",
            "spec:\n",
        ];
        prop_oneof![
            8 => prop::sample::select(syntax.to_vec()).prop_map(Vec::from),
            1 => (prop::sample::select(syntax.to_vec()), 0..300usize).prop_map(|(text, times)| text.repeat(times).into()),
            1 => vec(any::<u8>(), 0..4),
        ]
    }

    proptest! {
        #[test]
        fn a_damaged_file_is_read_or_refused_with_its_line(edits in vec((any::<Index>(), 0..12usize, scrap()), 1..5)) {
            let mut file = Vec::from(SOUND);
            for (place, removed, added) in edits {
                let start = place.index(file.len());
                file.splice(start..file.len().min(start + removed), added);
            }
            read(&file)?;
        }

        #[test]
        fn an_odd_value_is_read_or_refused_with_its_line(resource in odd::variant_of(serde_saphyr::from_str(SOUND).unwrap())) {
            read(resource.to_string().as_bytes())?;
        }
    }
}
