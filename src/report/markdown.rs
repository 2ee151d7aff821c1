//! A report as GitHub-flavoured Markdown, for a pull request or a job summary.

use std::fmt::Write as _;

use super::{RecordedRun, Table, Text, Tone, rows, words};

impl RecordedRun {
    /// The report as Markdown. It holds only what the published files do.
    pub fn markdown(&self) -> String {
        let (view, start) = (self.view(), self.governor.start());
        let (headline, vouching) = (self.headline(), self.vouching());
        let mut page = format!("### {}{}\n\n", badge(headline.tone()), prose(headline.as_str()));
        let _ = write!(
            page,
            "Run {}, started {} {}. {}\n\n{}\n",
            code(Tone::Plain.of(&start.run_id).as_str()),
            words::moment(start.at),
            prose(&view.halt_code()),
            prose(vouching.as_str()),
            table(&rows::table(&view)),
        );
        let problems = view.problems().into_iter().map(|problem| {
            format!("- {} {}\n", code(problem.code.as_str()), prose(problem.detail.as_str()))
        });
        let remarks = view.remarks().into_iter();
        let remarks = remarks.map(|remark| format!("- {}\n", prose(remark.as_str())));
        let bullets: String = problems.chain(remarks).collect();
        if !bullets.is_empty() {
            let _ = writeln!(page, "{bullets}");
        }
        let _ = writeln!(page, "**Next:** {}", prose(&view.next_step()));
        page
    }
}

fn badge(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "✅ ",
        Tone::Warn => "⚠️ ",
        Tone::Bad => "❌ ",
        Tone::Plain | Tone::Strong | Tone::Quiet => "",
    }
}

/// A heading, with a badge for the tone that it begins in.
pub fn heading(line: &[Text]) -> String {
    let words: Vec<_> = line.iter().map(|text| literal(text.as_str().trim())).collect();
    format!("### {}{}\n", line.first().map_or("", |first| badge(first.tone())), words.join(" "))
}

/// A table that is hidden until the reader opens its `title`.
pub fn folded(title: &Text, rows: &Table) -> String {
    // Markdown is not read inside a tag, so only HTML can keep the title as text.
    let title = html_escape::encode_text(title.as_str());
    format!("<details><summary><code>{title}</code></summary>\n\n{}\n</details>\n", table(rows))
}

/// A table, or nothing if it has no row.
pub fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let headings = table.columns.iter().map(|column| column.heading.to_string());
    let rules =
        table.columns.iter().map(|column| if column.numeric { "--:" } else { ":--" }.into());
    let body = table.rows.iter().map(|cells| row(cells.iter().map(cell).collect()));
    [row(headings.collect()), row(rules.collect())].into_iter().chain(body).collect()
}

fn cell(text: &Text) -> String {
    let shown = prose(text.as_str().trim()).replace('|', "\\|");
    match text.tone() {
        Tone::Strong | Tone::Bad if !shown.is_empty() => format!("**{shown}**"),
        _ => shown,
    }
}

/// A sentence, in which what stands between backticks is code.
fn prose(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    // Two code spans that touch would run together, and let out what they hold.
    let spaced = |part: &&str| part.starts_with([' ', ',', '.', ':', ';']) && part.ends_with(' ');
    let tidy = parts.len() % 2 == 1
        && parts.iter().skip(1).step_by(2).all(|part| !part.is_empty())
        && parts.iter().step_by(2).all(|part| !part.split(' ').any(is_live))
        && parts.iter().skip(2).step_by(2).rev().skip(1).all(spaced);
    if !tidy {
        return literal(text);
    }
    let shown = |(at, part)| if at % 2 == 1 { code(part) } else { literal(part) };
    parts.into_iter().enumerate().map(shown).collect()
}

/// `text`, with nothing in it that Markdown or a forge would act on.
fn literal(text: &str) -> String {
    let word = |word: &str| {
        if is_live(word) {
            return code(word);
        }
        let escaped = word
            .chars()
            .flat_map(|c| "\\`*_[]<>&~$!".contains(c).then_some('\\').into_iter().chain([c]));
        escaped.collect()
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Whether a forge could make a mention, a reference, a link or an emoji of it. Only code stops that.
fn is_live(word: &str) -> bool {
    word.contains(['@', '#'])
        || word.trim_end_matches(':').contains(':')
        || word.starts_with(':') && word.len() > 1
        || word.to_lowercase().contains("www.")
}

fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_mentions_and_links_become_code() {
        assert_eq!(
            literal("<b>*a* @org #1 https://x.test"),
            r"\<b\>\*a\* `@org` `#1` `https://x.test`"
        );
        assert_eq!(literal("@a`b"), "`` @a`b ``");
    }

    #[test]
    fn backticks_make_code_only_where_they_cannot_let_text_out() {
        assert_eq!(prose("is `a_b`, not `<c>`."), "is `a_b`, not `<c>`.");
        assert_eq!(prose("`a``<b>`"), r"\`a\`\`\<b\>\`");
        assert_eq!(prose("an odd ` <b>"), r"an odd \` \<b\>");
    }
}
