//! The objects in a YAML or JSON file, within limits on what it may grow into.
//!
//! Aliases let a few lines stand for gigabytes, so the limits count what is read with every alias written out.

use std::io;

use serde_saphyr::{DuplicateKeyPolicy, Error, budget::BudgetBreach};

use super::node::Node;

const MIB: usize = 1 << 20;
/// Keys and values in one document. The parser stops as soon as there are more.
const MAX_VALUES: usize = 500_000;
const MAX_TEXT: usize = 32 * MIB;
const MAX_DEPTH: usize = 64;
/// All documents of a file, by `Node::size`. Only one is in memory at a time, so this bounds the time.
const MAX_FILE_SIZE: usize = 256 * MIB;

/// A line, and what is wrong there.
pub type Fault = (u64, String);

/// Hands over each object, those of a `List` too.
pub fn read(mut reader: impl io::Read, mut visit: impl FnMut(Node) -> Result<(), Fault>) -> Result<(), Fault> {
    let options = serde_saphyr::options! {
        // kubectl reads YAML 1.1.
        legacy_octal_numbers: true,
        // A snippet could show a Secret in the same file.
        with_snippet: false,
        // kubectl takes them, so they matter only in our own resources.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT,
            max_depth: MAX_DEPTH,
            max_events: 4 * MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_anchors: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let mut size = 0;
    for node in serde_saphyr::read_with_options::<_, Node>(&mut reader, options) {
        let node = node.map_err(|error| (error.location().map_or(1, |location| location.line()), explain(&error)))?;
        size += node.size();
        if size > MAX_FILE_SIZE {
            return Err((node.line, format!("the file grows past {} MiB once read; split it", MAX_FILE_SIZE / MIB)));
        }
        unpack(node, &mut visit)?;
    }
    Ok(())
}

fn unpack(mut node: Node, visit: &mut impl FnMut(Node) -> Result<(), Fault>) -> Result<(), Fault> {
    if node.texts("kind").any(|kind| kind.ends_with("List")) {
        node.take_items("items").into_iter().try_for_each(|item| unpack(item, visit))
    } else {
        visit(node)
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } if matches!(**error, Error::Budget { .. } | Error::AliasError { .. }) => {
            explain(error)
        }
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("this is nested more than {MAX_DEPTH} deep; flatten it, or leave it out of the input")
        }
        Error::Budget { breach: BudgetBreach::InputBytes { .. }, .. } => "the file is too large; split it".into(),
        Error::Budget { .. } => format!(
            "with its aliases written out, this document has more than {MAX_VALUES} values or {} MiB of text; split it",
            MAX_TEXT / MIB
        ),
        other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}
