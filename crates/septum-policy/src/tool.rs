//! A command that the policy names: an entry of `[tools]`, or a step's `check`.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{NetRule, Span};

/// Written as an argument list, or as a table with `argv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tool {
    /// Never empty.
    pub argv: Vec<String>,
    /// All the network that the command has.
    pub network: Vec<NetRule>,
    pub description: Option<String>,
    pub timeout: Option<Span>,
}

#[derive(Deserialize)]
#[serde(remote = "Tool", deny_unknown_fields)]
struct Table {
    argv: Vec<String>,
    #[serde(default)]
    network: Vec<NetRule>,
    description: Option<String>,
    timeout: Option<Span>,
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let tool = from.deserialize_any(ListOrTable)?;
        if tool.argv.is_empty() {
            return Err(de::Error::custom("the command is empty"));
        }
        Ok(tool)
    }
}

struct ListOrTable;

impl<'de> de::Visitor<'de> for ListOrTable {
    type Value = Tool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"an argument list such as ["cargo", "test"], or a table with argv"#)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Tool, A::Error> {
        Ok(Tool { argv: Vec::deserialize(SeqAccessDeserializer::new(list))?, ..Tool::default() })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Tool, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(table))
    }
}
