//! The makers' list prices.
//!
//! `prices.tsv` is written by `scripts/list-prices.py`. It is one string, so it costs nothing at
//! start-up, and a look-up parses only the row that it finds.

use std::iter;

use memchr::{memchr, memmem, memrchr};

use super::providers::own_hosts;
use crate::model::{ListPrice, Name};

/// Who compiled the prices.
pub const PRICE_LIST: &str = "genai-prices";

/// A line with the date, then for each price: names, maker, `exact` or `estimate`, and JSON.
const TABLE: &str = include_str!("prices.tsv");

/// One name in the table, and the rest of its row.
struct ListedName {
    name: Name,
    row: &'static str,
}

/// The maker's price for `name`, if the list has that very model.
///
/// A name that leaves the version open, such as `sonnet`, gets the price of the newest version,
/// and it is not `exact`. A version that the list lacks gets none: it may cost anything.
pub fn list_price(name: &Name) -> Option<ListPrice> {
    if name.is_opaque() {
        return None;
    }
    let listed = similar(name);
    let found = if name.leaves_version_open() {
        // The list may say itself which price a `-latest` has.
        let versions = listed.filter(|it| name.covers(&it.name));
        versions.max_by_key(|it| {
            (it.name.leaves_version_open() && it.name.base() == name.base(), version(&it.name))
        })
    } else {
        let same = listed.filter(|it| !it.name.leaves_version_open() && it.name.covers(name));
        // A snapshot may have a price of its own.
        same.min_by_key(|it| it.name.snapshot().is_none())
    }?;
    let mut columns = found.row.split('\t');
    let (maker, kind, price) = (columns.next()?, columns.next()?, columns.next()?);
    Some(ListPrice {
        model: found.name.raw,
        maker: maker.into(),
        hosts: own_hosts(maker).map(String::from).collect(),
        date: TABLE.split('\t').next()?.into(),
        exact: kind == "exact" && !name.leaves_version_open(),
        price: serde_json::from_str(price).expect("a test reads every row"),
    })
}

/// The price of the newest listed version of `name`'s family: an estimate for one that is newer still.
pub fn family_price(name: &Name) -> Option<ListPrice> {
    list_price(&name.bare_family()?)
}

/// The listed names that have each word of `name`. Reducing all the others would take too long.
fn similar(name: &Name) -> impl Iterator<Item = ListedName> {
    let words: Vec<&str> = name.base().split('-').collect();
    let longest = words.iter().copied().max_by_key(|word| word.len()).unwrap_or_default();
    let rows = rows_naming(longest);
    rows.flat_map(|(names, row)| names.split(' ').map(move |raw| (raw, row)))
        .filter(move |(raw, _)| words.iter().all(|word| raw.contains(word)))
        .map(|(raw, row)| ListedName { name: Name::new(raw), row })
}

/// The rows that have `word` among their names: those names, and the rest of the row.
fn rows_naming(word: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    // One search of the table is several times quicker than a look at each of its lines.
    let finder = memmem::Finder::new(word);
    let mut rest = TABLE.split_once('\n').map_or("", |(_, rows)| rows);
    let lines = iter::from_fn(move || {
        let at = finder.find(rest.as_bytes()).filter(|_| !rest.is_empty())?;
        let start = memrchr(b'\n', &rest.as_bytes()[..at]).map_or(0, |end| end + 1);
        let end = memchr(b'\n', &rest.as_bytes()[at..]).map_or(rest.len(), |end| at + end);
        let line = &rest[start..end];
        rest = rest.get(end + 1..).unwrap_or_default();
        Some(line)
    });
    lines.filter_map(|line| line.split_once('\t')).filter(move |(names, _)| names.contains(word))
}

/// The numbers of a name's version. Mistral's `2411` is a date, and older than its `4`.
fn version(name: &Name) -> Vec<u8> {
    let words = name.base().split('-').map(|word| word.trim_start_matches(['v', 'k', 'm']));
    words.filter_map(|word| word.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Micros, Price};

    fn listed(name: &str) -> Option<(String, bool)> {
        list_price(&Name::new(name)).map(|list| (list.model, list.exact))
    }

    #[test]
    fn every_listed_name_finds_its_own_price_and_a_host() {
        for (names, row) in rows_naming("") {
            let price: Price = serde_json::from_str(row.rsplit('\t').next().unwrap()).unwrap();
            for name in names.split(' ') {
                let found = list_price(&Name::new(name)).unwrap();
                assert_eq!(found.price.rates, price.rates, "{name} found {}", found.model);
                assert!(!found.hosts.is_empty() && price.rates.input > Micros(0), "{name}");
            }
        }
    }

    #[test]
    fn a_price_is_found_by_the_rule_that_matches_names() {
        for (name, model, exact) in [
            ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5", true),
            ("claude-opus-4-20250514", "claude-opus-4-20250514", true),
            ("openai/gpt-5.5", "gpt-5.5", true),
            ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13", true),
            ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview", true),
            ("sonnet", "claude-sonnet-5-5", false),
            ("claude-opus-latest", "claude-opus-5-5", false),
            ("pro", "gemini-3.1-pro-preview", false),
            ("flash-lite", "gemini-3.5-flash-lite", false),
            // Its price depends on the hour.
            ("deepseek-v4-pro", "deepseek-v4-pro", false),
        ] {
            assert_eq!(listed(name), Some((model.into(), exact)), "{name}");
        }
    }

    #[test]
    fn a_name_that_only_resembles_a_listed_one_has_no_price() {
        for name in [
            "claude-opus-4-5-distill",
            "claude-opus-4-50",
            "claude-opus-9",
            "gemini-2.5-pro-deep-think",
            "my-gpt-5.5",
            "ft:gpt-4o-2024-08-06:acme::abc",
            "ollama/gpt-oss-20b",
            "arn:aws:bedrock:us-east-1:1:inference-profile/claude-opus-4-5",
            "",
        ] {
            assert_eq!(listed(name), None, "{name}");
        }
    }

    #[test]
    fn the_rates_are_those_that_the_makers_publish() {
        let price = |name| list_price(&Name::new(name)).unwrap().price;
        let dollars = |text: &str| text.parse::<Micros>().ok();
        let opus = price("claude-opus-5");
        assert_eq!(
            [opus.rates.cache_write, opus.rates.cache_write_1h],
            ["6.25", "10"].map(dollars)
        );
        assert_eq!([opus.fast.map(|fast| fast.output), opus.search], ["50", "10"].map(dollars));
        let gpt = price("gpt-5.5");
        let long = gpt.long_context.unwrap();
        assert_eq!((long.above, Some(long.rates.output)), (272_000, dollars("45")));
        assert_eq!(gpt.priority.map(|priority| priority.input), dollars("12.50"));
        assert_eq!(price("gemini-2.5-pro").context_window, Some(1_048_576));
    }
}
