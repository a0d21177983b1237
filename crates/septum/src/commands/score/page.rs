//! Headings, text and tables, written once and printed for a terminal or as Markdown.

use std::io::Write;

use anstyle::Style;
use anyhow::ensure;
use septum_policy::text::escape;
use septum_taxonomy::{Card, write_cards};

#[derive(clap::Args)]
pub struct Output {
    /// How to print; yaml is a score card file
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    #[value(alias = "md")]
    Markdown,
    Json,
    Yaml,
}

#[derive(Default)]
pub struct Page {
    blocks: Vec<Block>,
}

/// One cell of a table. Its text may come from anywhere.
pub struct Span(pub String, pub Style);

enum Block {
    Heading(String),
    Text(String),
    /// The first row is the header.
    Table(Vec<Vec<Span>>),
}

impl Output {
    pub fn print(
        &self,
        page: &Page,
        json: &serde_json::Value,
        cards: &[Card],
    ) -> anyhow::Result<()> {
        let text = match if self.json { Format::Json } else { self.format } {
            Format::Json => return crate::report::json(json),
            Format::Table => page.render(Block::terminal),
            Format::Markdown => page.render(Block::markdown),
            Format::Yaml => {
                ensure!(!cards.is_empty(), "there are no score cards to print as YAML; try --json");
                write_cards(cards)?
            }
        };
        Ok(anstream::stdout().write_all(text.as_bytes())?)
    }
}

impl Page {
    pub fn heading(self, text: impl Into<String>) -> Self {
        self.with(Block::Heading(text.into()))
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.with(Block::Text(text.into()))
    }

    pub fn table(
        self,
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<Span>>,
    ) -> Self {
        let header = header
            .into_iter()
            .map(|title| Span(title.to_string(), Style::new().dimmed()))
            .collect();
        self.with(Block::Table([header].into_iter().chain(rows).collect()))
    }

    fn with(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }

    /// Every page ends with the taxonomy's credit.
    fn render(&self, block: fn(&Block) -> String) -> String {
        let credit = Block::Text(septum_taxonomy::CREDIT.into());
        self.blocks.iter().chain([&credit]).map(block).collect::<Vec<_>>().join("\n")
    }
}

pub fn plain(text: impl ToString) -> Span {
    Span(text.to_string(), Style::new())
}

impl Block {
    fn terminal(&self) -> String {
        let bold = Style::new().bold();
        match self {
            Self::Heading(text) => format!("{bold}{}{bold:#}\n", escape(text)),
            Self::Text(text) => format!("{}\n", escape(text)),
            Self::Table(rows) => {
                let width = |span: &Span| escape(&span.0).chars().count();
                let widest = |column| {
                    rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0)
                };
                let widths: Vec<usize> = (0..rows[0].len()).map(widest).collect();
                let line = |row: &Vec<Span>| {
                    let cells =
                        row.iter().zip(&widths).map(|(span @ Span(text, style), widest)| {
                            format!(
                                "{style}{}{style:#}{:pad$}",
                                escape(text),
                                "",
                                pad = widest - width(span) + 2
                            )
                        });
                    format!("{}\n", cells.collect::<String>().trim_end())
                };
                rows.iter().map(line).collect()
            }
        }
    }

    fn markdown(&self) -> String {
        let literal = |text: &str| -> String {
            let special = |c: char| "\\`*_[]<>|&~#".contains(c).then_some('\\');
            escape(text).chars().flat_map(|c| special(c).into_iter().chain([c])).collect()
        };
        match self {
            Self::Heading(text) => format!("### {}\n", literal(text)),
            Self::Text(text) => format!("{}\n", literal(text)),
            Self::Table(rows) => {
                let line = |row: &Vec<Span>| {
                    row.iter().map(|span| format!("| {} ", literal(&span.0))).collect::<String>()
                        + "|\n"
                };
                let rule = "|---".repeat(rows[0].len()) + "|\n";
                [line(&rows[0]), rule].into_iter().chain(rows[1..].iter().map(line)).collect()
            }
        }
    }
}
