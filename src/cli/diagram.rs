//! The ways that a message can take, as a Mermaid flowchart.

use std::collections::HashMap;

use crate::{
    api::Trigger,
    topology::{Desired, Destination, Topology},
};

pub fn mermaid<'a>(topologies: impl Iterator<Item = (&'a Topology, &'a Desired)>) -> String {
    let mut chart = Chart { text: "flowchart LR".into(), nodes: HashMap::new() };
    topologies.for_each(|(topology, desired)| chart.add(topology, desired));
    chart.text
}

struct Chart {
    text: String,
    /// By vhost, kind and name. Ids are numbers, so that no name is read as syntax.
    nodes: HashMap<(String, Destination, String), usize>,
}

impl Chart {
    fn add(&mut self, Topology { vhost, names, delays, trigger, .. }: &Topology, desired: &Desired) {
        let mut node = |kind, name: &str| self.node(vhost, kind, name);
        let (work, parked) = (node(Destination::Queue, &names.queue), node(Destination::Queue, &names.parked));
        let mut edges = Vec::new();
        for feed in &desired.feeds {
            let source = node(Destination::Exchange, &feed.name);
            for binding in &feed.bindings {
                let label = binding.condition().trim_start_matches(" on ").trim_matches('"').to_owned();
                edges.push((source, label, node(binding.destination_type, &binding.destination)));
            }
            if let Some(unroutable) = &feed.unroutable {
                edges.push((source, "no binding matches".into(), node(Destination::Queue, &unroutable.exchange.name)));
            }
        }
        let (fork, fails, last) = match trigger {
            Trigger::Reject => (work, "rejection", "or expired, or over the delivery limit"),
            Trigger::Republish => (node(Destination::Exchange, &names.retry()), "x-retry-count", "or more, or none"),
        };
        if fork != work {
            edges.push((work, "republished".into(), fork));
            edges.push((work, "rejected, expired, or over the delivery limit".into(), parked));
        }
        for (rung, delay) in (1..).zip(delays) {
            let wait = node(Destination::Queue, &names.wait(rung));
            edges.push((fork, format!("{fails} {rung}"), wait));
            edges.push((wait, format!("after {delay}"), work));
        }
        edges.push((fork, format!("{fails} {}, {last}", delays.len() + 1), parked));
        edges.push((parked, "replay".into(), work));
        for (from, label, to) in edges {
            let label = if label.is_empty() { label } else { format!("|\"{}\"|", escape(&label)) };
            self.text += &format!("\n  n{from} -->{label} n{to}");
        }
    }

    fn node(&mut self, vhost: &str, kind: Destination, name: &str) -> usize {
        let next = self.nodes.len();
        *self.nodes.entry((vhost.into(), kind, name.into())).or_insert_with(|| {
            let (open, close) = if kind == Destination::Queue { ("[", "]") } else { ("{{", "}}") };
            self.text += &format!("\n  n{next}{open}\"{}\"{close}", escape(name));
            next
        })
    }
}

/// Mermaid reads HTML, Markdown and its own syntax in a label, even between quotes.
fn escape(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " .,-/=".contains(c);
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}
