//! From what a person typed to score cards.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use septum_policy::text::nearest;
use septum_taxonomy::{Card, NameError, find, published, read_cards};

/// The published file, with all its notes, is 75 kB.
const LARGEST_FILE: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Sandboxes {
    /// Add the products of a score card file; they replace built-in ones of the same name
    #[arg(long, value_name = "FILE")]
    cards: Vec<PathBuf>,
    /// Declare that the sandboxes are thrown away after each use, which covers T5 where L1 is 4
    #[arg(long)]
    ephemeral: bool,
}

impl Sandboxes {
    /// The cards that `names` stand for; with no names, every product.
    pub fn named(&self, names: &[String]) -> anyhow::Result<Vec<Card>> {
        let mut cards = published();
        for file in &self.cards {
            let added = load(file)?;
            cards.retain(|card| !added.iter().any(|new| new.name.eq_ignore_ascii_case(&card.name)));
            cards.extend(added);
        }
        if !names.is_empty() {
            cards = names
                .iter()
                .map(|name| resolve(name, &cards))
                .collect::<anyhow::Result<Vec<_>>>()?
                .concat();
        }
        cards.iter_mut().for_each(|card| card.ephemeral |= self.ephemeral);
        Ok(cards)
    }
}

/// A fingerprint first, then a product, then a file: `./nono` names a file that a product would shadow.
pub fn resolve(text: &str, products: &[Card]) -> anyhow::Result<Vec<Card>> {
    let not_a_fingerprint = match Card::parse(text) {
        Ok(card) => return Ok(vec![card]),
        Err(error) => error,
    };
    let path = Path::new(text);
    let like_a_file = text.starts_with(['.', '/'])
        || (text.contains('/') && path.exists())
        || [".yaml", ".yml", ".json"].iter().any(|end| text.ends_with(end));
    match find(products, text) {
        Ok(card) if !like_a_file => Ok(vec![card.clone()]),
        _ if like_a_file || path.is_file() => load(path),
        Err(error @ NameError::Ambiguous { .. }) => Err(error.into()),
        _ if text.contains('/') || !text.contains(char::is_alphabetic) => {
            Err(anyhow!(not_a_fingerprint).context(format!("{text:?} is not a fingerprint")))
        }
        _ if text.eq_ignore_ascii_case("septum") => {
            bail!("Septum's scores are measured, not built in; run `septum probe`")
        }
        _ => match most_like(text, products) {
            Some(name) => bail!("no product or file is named {text:?}; did you mean {name:?}?"),
            None => bail!(
                "no product or file is named {text:?}; `septum score compare` lists the products"
            ),
        },
    }
}

fn most_like<'a>(text: &str, products: &'a [Card]) -> Option<&'a str> {
    let names = products.iter().map(|card| (card.name.to_lowercase(), card.name.as_str()));
    let names = BTreeMap::from_iter(names);
    nearest(text, names.keys().map(String::as_str)).map(|name| names[name])
}

fn load(file: &Path) -> anyhow::Result<Vec<Card>> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(file)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than 8 MiB");
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        Ok(read_cards(&text.context("it is not UTF-8 text; save it as UTF-8")?)?)
    };
    read().with_context(|| format!("cannot read score cards from {}", file.display()))
}
