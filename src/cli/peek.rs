use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    access::{ClusterFlags, NameArgument},
    output::{List, OutputFlag, age, counted, harmless, heading, inline, note, or_dash, say, table},
    selection::SelectionFlags,
    spool::Spool,
};
use crate::messages::{
    Export, History, Reason, Scan, Selection, Session,
    amqp::{self, Message},
    is_the_brokers,
};

/// On a terminal, unless `--limit` says otherwise.
const SCREENFUL: u64 = 20;
const BODY_SHOWN: usize = 2_000;

#[derive(clap::Args)]
pub struct Peek {
    #[command(flatten)]
    name: NameArgument,
    /// Count the messages by reason and routing key
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Peek {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        let Self { name, summary, output, selection } = self;
        let (session, mut selection) = (name.open(cluster, false).await?, Selection::from(selection));
        let is_capped = !summary && output.format.is_none() && io::stdout().is_terminal() && selection.limit.is_none();
        if is_capped {
            selection.limit = Some(SCREENFUL);
        }
        let mut view = match summary {
            true => View::Summary(Groups::default()),
            false => View::Each(Spool::new(), output.format.map(List::new)),
        };
        let read = view.read(&session, &selection).await;
        session.amqp.close().await;
        let (shown, parked) = read?;
        // No message is held any more, so from here on Ctrl-C need not wait for anything.
        session.cancel.cancel();

        view.print(&output)?;
        if shown == 0 || (is_capped && shown == SCREENFUL && parked > shown) {
            let more = if shown > 0 { " Pass --limit for more, or --summary." } else { "" };
            note(format_args!("Showed {shown} of {} in {:?}.{more}", counted(parked, "message"), session.names.parked));
        }
        Ok(())
    }
}

enum View {
    Summary(Groups),
    /// Without a list, as text.
    Each(Spool, Option<List>),
}

impl View {
    /// Returns how many messages were selected, and how many are parked.
    async fn read(&mut self, session: &Session, selection: &Selection) -> Result<(u64, u64)> {
        let mut scan = Scan::parked(session, selection).await?;
        let (mut shown, parked) = (0, scan.queue_length());
        let read = async {
            while let Some(messages) = scan.next().await? {
                shown += messages.len() as u64;
                self.add(messages.iter().map(|message| (message, History::of(message, &session.names))))?;
            }
            anyhow::Ok(())
        };
        read.await.and(scan.finish().await.map_err(Into::into)).map(|()| (shown, parked))
    }

    fn add<'a>(&mut self, messages: impl Iterator<Item = (&'a Message, History)>) -> Result<()> {
        let export = |(message, history)| Export::new(message, history);
        match self {
            Self::Summary(groups) => messages.for_each(|(message, history)| groups.add(message, history)),
            Self::Each(spool, Some(list)) => spool.add(&list.extend(&messages.map(export).collect::<Vec<_>>())?)?,
            Self::Each(spool, None) => {
                spool.add(&messages.map(|message| harmless(text(&export(message))) + "\n").collect::<String>())?;
            }
        }
        Ok(())
    }

    fn print(self, output: &OutputFlag) -> Result<()> {
        match self {
            Self::Summary(groups) => groups.print(output),
            Self::Each(mut spool, list) => spool.add(list.map_or("", List::end)).and_then(|()| spool.print()),
        }
    }
}

fn when(time: Option<Timestamp>) -> String {
    or_dash(time.map(|time| format!("{time} ({} ago)", age(time))))
}

fn text(message: &Export) -> String {
    let mut text = String::new();
    let mut field = |label: &str, lines: &mut dyn Iterator<Item = String>| {
        for (i, line) in lines.enumerate() {
            text += &format!("{:14}{line}\n", if i == 0 { label } else { "" });
        }
    };
    let History { reason, attempts, first_failed } = &message.history;
    for (label, value) in [
        ("Id:", or_dash(message.id.as_ref())),
        ("Routing key:", message.routing_key.to_string()),
        ("Reason:", reason.to_string()),
        ("Attempts:", or_dash(*attempts)),
        ("First failed:", when(*first_failed)),
    ] {
        field(label, &mut [inline(&value)].into_iter());
    }
    let pair = |(name, value): (&String, &Value)| inline(&format!("{name}: {value}"));
    field("Properties:", &mut message.properties.iter().filter(|(name, _)| *name != "messageId").map(pair));
    // The lines above say what these say.
    field("Headers:", &mut message.headers.iter().filter(|(name, _)| !is_the_brokers(name.as_bytes())).map(pair));
    let body = &message.body[..message.body.floor_char_boundary(BODY_SHOWN)];
    let rest = (body.len() < message.body.len()).then(|| "(cut short; -o json has all of it)".to_owned());
    let label = if message.body_encoding == "utf8" { "Body:" } else { "Body, base64:" };
    field(label, &mut body.lines().map(String::from).chain(rest));
    text
}

#[derive(Default)]
struct Groups(BTreeMap<(Reason, String), Group>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    count: u64,
    reason: Reason,
    routing_key: String,
    first_failed: Option<Timestamp>,
}

impl Groups {
    fn add(&mut self, message: &Message, History { reason, first_failed, .. }: History) {
        let routing_key = amqp::text(&message.routing_key).into_owned();
        let group = self.0.entry((reason, routing_key.clone()));
        let group = group.or_insert(Group { count: 0, reason, routing_key, first_failed });
        group.count += 1;
        group.first_failed = group.first_failed.into_iter().chain(first_failed).min();
    }

    fn print(self, output: &OutputFlag) -> Result<()> {
        let mut groups: Vec<Group> = self.0.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        let row = |group: &Group| {
            vec![group.count.to_string(), group.reason.to_string(), group.routing_key.clone(), when(group.first_failed)]
        };
        let heading = heading(&["COUNT", "REASON", "ROUTING KEY", "FIRST FAILED"]);
        output.print(&groups, |groups| match groups.len() {
            0 => Ok(()),
            _ => say(table([heading].into_iter().chain(groups.iter().map(row)))),
        })
    }
}
