//! All that is printed passes through here, so that nobody's text can give orders to a terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};
use console::Style;
use serde::Serialize;

#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

#[derive(clap::Args)]
pub struct OutputFlag {
    /// Print data, in place of text
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
}

impl OutputFlag {
    /// Prints the data if a format was asked for, and otherwise has `text` print it.
    pub fn print<T: Serialize>(&self, data: &T, text: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        match self.format {
            Some(format) => write(format.document(data)?),
            None => text(data),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    fn document(self, data: &impl Serialize) -> Result<String> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(data)? + "\n",
            Self::Yaml => yaml(data)?,
        };
        // Such characters stand only between double quotes, where both formats read this escape back.
        Ok(escape(&text, needs_escape))
    }

    pub fn print(self, data: &impl Serialize) -> Result<()> {
        write(self.document(data)?)
    }
}

fn yaml(data: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let text = serde_saphyr::to_string_with_options(data, options)?;
    if !text.contains(needs_escape) {
        return Ok(text);
    }
    // The library leaves some such characters outside quotes. JSON does not, and is YAML too.
    Ok(match serde_json::to_value(data)? {
        serde_json::Value::Array(items) => items.iter().map(|item| format!("- {item}\n")).collect(),
        other => format!("{other}\n"),
    })
}

fn needs_escape(c: char) -> bool {
    c != '\n' && is_unsafe(c)
}

/// The text of a list, piece by piece. One that is never ended is not valid JSON, so it cannot pass for whole.
pub struct List {
    format: Format,
    is_empty: bool,
}

impl List {
    pub fn new(format: Format) -> Self {
        Self { format, is_empty: true }
    }

    pub fn extend(&mut self, items: &[impl Serialize]) -> Result<String> {
        if items.is_empty() {
            return Ok(String::new());
        }
        let text = self.format.document(&items)?;
        let opening = if std::mem::take(&mut self.is_empty) { "[" } else { "," };
        Ok(match self.format {
            Format::Json => [opening, &text["[".len()..text.len() - "\n]\n".len()]].concat(),
            Format::Yaml => text,
        })
    }

    pub fn end(self) -> &'static str {
        match self.format {
            _ if self.is_empty => "[]\n",
            Format::Json => "\n]\n",
            Format::Yaml => "",
        }
    }
}

/// Control characters, those that break lines or reorder the text around them, and those that YAML forbids.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn escape(text: &str, must: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if must(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

/// Text that must stay on its line.
pub fn inline(text: &str) -> String {
    escape(text, is_unsafe)
}

/// Lines that a terminal only shows.
pub fn harmless(text: impl Display) -> String {
    escape(&text.to_string(), |c| c != '\t' && needs_escape(c))
}

/// Only for text that has been made harmless.
pub fn write(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::from(error).context("could not write the output"),
    })
}

/// Prints lines.
pub fn say(text: impl Display) -> Result<()> {
    write(harmless(text) + "\n")
}

/// In colour on a terminal, unless `NO_COLOR` is set.
pub fn say_in(style: Style, text: impl Display) -> Result<()> {
    write(format!("{}\n", style.apply_to(harmless(text))))
}

/// Prints what is not the command's result.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// Columns as kubectl prints them.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| inline(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt()
}

pub fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// As in "1 message" and "2 messages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The time since then, in its largest unit.
pub fn age(since: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn any_text_is_printed_harmlessly_and_reads_back_whole(
            text in "(\\PC|[\\x00-\\x1f\\x7f-\\x9f\u{2028}-\u{202e}\u{feff}'\" :#-]|true|null|1|~){0,6}",
        ) {
            let data = json!([{"headers": {&text: [&text]}, "body": text}]);
            let (json, yaml) = (Format::Json.document(&data).unwrap(), Format::Yaml.document(&data).unwrap());
            prop_assert!(!(json.clone() + &yaml).contains(needs_escape));
            prop_assert_eq!(&serde_json::from_str::<Value>(&json).unwrap(), &data);
            prop_assert_eq!(&serde_saphyr::from_str::<Value>(&yaml).unwrap(), &data, "{}", yaml);
        }
    }
}
