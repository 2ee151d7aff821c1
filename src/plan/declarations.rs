//! `exec`'s `--identity` and `--price`, which mean what a workflow's `identities` and `prices` do.

use super::{Declared, Priced, RunPolicy};
use crate::{
    model::{Micros, Name, Price, Rates, text::is_hidden},
    vendors,
};

const MOST: usize = 64;
/// Room for an ARN.
const LONGEST_NAME: usize = 400;

const IDENTITY: &str = "give NAME=MODEL, such as prod-chat=gpt-5.5";
const PRICE: &str = "give MODEL=INPUT,OUTPUT in dollars per million tokens, such as my-model=3,15; \
    the rates for reading and writing a cache may follow";

/// What the two flags say.
pub(super) struct Declarations {
    pub identities: Vec<Declared>,
    pub prices: Vec<Priced>,
}

impl Declarations {
    /// Reads each `NAME=MODEL` of `identities`, and each `MODEL=RATES` of `prices`.
    pub fn read(identities: &[String], prices: &[String]) -> Result<Self, String> {
        let mut policy = RunPolicy::default();
        for (name, model) in entries("--identity", identities, IDENTITY)? {
            let refuse = |why: &str| Err(format!("--identity {name:.80}={model:.80}: {why}"));
            let planned = Name::new(model);
            if !is_name(model) {
                return refuse(IDENTITY);
            } else if planned.is_opaque() {
                return refuse(
                    "the model's own name goes after the `=`, and the address before it",
                );
            } else if identities
                .iter()
                .any(|it| it.rsplit_once('=').is_some_and(|(it, _)| it == model))
            {
                return refuse(
                    "that is itself given as a name for a model; give the model's own name",
                );
            }
            policy.identities.push(Declared { served: name.into(), planned });
        }
        for (name, text) in entries("--price", prices, PRICE)? {
            let refuse = |why: &str| format!("--price {name:.80}={text:.80}: {why}");
            let rates: Result<Vec<Micros>, _> = text.split(',').map(str::parse).collect();
            let rates = match rates.map_err(|_| refuse(PRICE))?[..] {
                [input, output, ref cache @ ..] if cache.len() <= 2 => {
                    let (cached_input, cache_write) =
                        (cache.first().copied(), cache.get(1).copied());
                    Rates { input, output, cached_input, cache_write, ..Rates::default() }
                }
                _ => return Err(refuse(PRICE)),
            };
            // A price is looked up under the name that `--identity` gives.
            let model = policy.declared(&vendors::name(name)).clone();
            if policy.prices.iter().any(|priced| priced.model.raw == model.raw) {
                return Err(refuse(&format!(
                    "`{model}` already has a price, under another of its names"
                )));
            }
            policy.prices.push(Priced { model, price: Price { rates, ..Price::default() } });
        }
        policy.prices.sort_by(|a, b| a.model.raw.cmp(&b.model.raw));
        Ok(Self { identities: policy.identities, prices: policy.prices })
    }
}

fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len()) && text.trim() == text && !text.contains(is_hidden)
}

/// The name and value of each, in the order of their names.
fn entries<'a>(
    flag: &str,
    given: &'a [String],
    form: &str,
) -> Result<Vec<(&'a str, &'a str)>, String> {
    if given.len() > MOST {
        return Err(format!("{flag}: is given more than {MOST} times"));
    }
    // A URL may hold an `=`.
    let read = |text: &'a String| {
        let entry = text.rsplit_once('=').filter(|(name, _)| is_name(name));
        entry.ok_or_else(|| format!("{flag} {text:.80}: {form}"))
    };
    let mut entries: Vec<_> = given.iter().map(read).collect::<Result<_, _>>()?;
    entries.sort_unstable();
    entries.dedup();
    match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => Err(format!("{flag}: `{:.80}` is given twice", pair[0].0)),
        None => Ok(entries),
    }
}
