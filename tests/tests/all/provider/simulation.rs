//! Fifty turns against a model of a provider's prefix cache. It shares no code with `host diff`.

use prompt_host::Placement;
use prompt_host::{Format, Phase, Request, Tool};
use prompt_host_tests::{Scratch, repo};
use serde_json::{Value, json};

use crate::provider::conversation;

const TURNS: usize = 50;

/// A body as the provider reads it. A word stands for a token.
#[derive(Default)]
struct Reading {
    tokens: Vec<String>,
    /// Counts of tokens. With none, any prefix is cached.
    breakpoints: Vec<usize>,
}

impl Reading {
    fn of(body: &Value) -> Self {
        let mut reading = Self::default();
        reading.words(&body["tools"].to_string().replace(',', ", "));
        reading.content(&body["system"]);
        // Anthropic drops the messages' cache when the effort changes.
        if let Some(effort) = body["output_config"]["effort"].as_str() {
            reading.words(effort);
        }
        conversation(body).iter().for_each(|message| reading.content(&message["content"]));
        reading.mark(body);
        reading
    }

    fn content(&mut self, content: &Value) {
        self.words(content.as_str().unwrap_or_default());
        for block in content.as_array().into_iter().flatten() {
            self.words(block["text"].as_str().unwrap());
            self.mark(block);
        }
    }

    fn words(&mut self, text: &str) {
        self.tokens.extend(text.split_whitespace().map(String::from));
    }

    fn mark(&mut self, holder: &Value) {
        self.breakpoints.extend(holder.get("cache_control").map(|_| self.tokens.len()));
    }

    /// How much of `next` this request has left in the cache.
    fn serves(&self, next: &Self) -> usize {
        let same = self.tokens.iter().zip(&next.tokens).take_while(|(a, b)| a == b).count();
        let at_breakpoint = self.breakpoints.iter().copied().rfind(|end| *end <= same);
        if self.breakpoints.is_empty() { same } else { at_breakpoint.unwrap_or(0) }
    }
}

struct Bill {
    stable_half_paid: usize,
    percent_reused: usize,
}

/// `vary` may change each turn's request.
fn play(
    format: Format,
    placement: Placement,
    effort: bool,
    vary: fn(Request, usize) -> Request,
) -> Bill {
    let scratch = Scratch::new();
    let deny = if effort { "" } else { "\"request_hints\"" };
    scratch.write(
        "host.toml",
        format!("[plugins.reasoning-sandwich]\nenabled = true\ndeny = [{deny}]"),
    );
    let builder = scratch.builder().config(scratch.path("host.toml"));
    let host = builder.workspace(repo("examples/workspace")).build().unwrap();
    let tools = std::fs::read_to_string(repo("examples/tools.json")).unwrap();
    let mut tools = Tool::list_from_json(&tools).unwrap();
    let model = if format == Format::Anthropic { "claude-opus-5" } else { "mimo-v2-pro" };

    let (mut messages, mut earlier) = (Vec::new(), Vec::<Reading>::new());
    let (mut stable_half_paid, mut reused, mut sent) = (0, 0, 0);
    for turn in 0..TURNS {
        messages.push(json!({"role": "user", "content": format!("question{turn} ").repeat(30)}));
        tools.rotate_left(1);
        let request = Request::new(model)
            .tools(tools.clone())
            .channel(["cli", "telegram", "cron", "slack"][turn % 4])
            .date(format!("2026-04-{:02}", 1 + turn / 2))
            .phase([Phase::Plan, Phase::Execute, Phase::Verify][turn % 3])
            .placement(placement)
            .messages(&json!(messages).to_string());
        let output = host.render_as(&vary(request.unwrap(), turn), format).unwrap();
        let body: Value = serde_json::from_str(&output.body).unwrap();
        let stable =
            json!({"tools": body["tools"], "system": output.prompt.stable(), "messages": []});

        let reading = Reading::of(&body);
        // Entries expire, so only the last few requests can serve this one.
        let hit = earlier.iter().rev().take(3).map(|old| old.serves(&reading)).max().unwrap_or(0);
        stable_half_paid += usize::from(hit < Reading::of(&stable).tokens.len());
        (reused, sent) = (reused + hit, sent + reading.tokens.len());
        earlier.push(reading);
        messages
            .push(json!({"role": "assistant", "content": format!("answer{turn} ").repeat(120)}));
    }
    Bill { stable_half_paid, percent_reused: (100 * reused + sent / 2) / sent }
}

#[test]
fn the_stable_half_is_paid_for_once_and_the_docs_give_the_reuse() {
    let docs = std::fs::read_to_string(repo("docs/cache.md")).unwrap();
    let mut stale = Vec::new();
    for (row, format, effort) in [
        ("| `anthropic`, one effort |", Format::Anthropic, false),
        ("| `anthropic`, effort by phase |", Format::Anthropic, true),
        ("| `openai-chat`, automatic caching |", Format::OpenAiChat, false),
    ] {
        let bills =
            [Placement::System, Placement::Tail].map(|at| play(format, at, effort, |same, _| same));
        let measured = bills.each_ref().map(|bill| bill.percent_reused);
        println!("{row} {}% | {}% |", measured[0], measured[1]);
        assert_eq!(bills.map(|bill| bill.stable_half_paid), [1, 1], "{row}");

        let cells = docs.lines().find_map(|line| line.strip_prefix(row)).unwrap().split('|');
        let stated: Vec<usize> =
            cells.filter_map(|cell| cell.trim_matches([' ', '%']).parse().ok()).collect();
        // The slack lets the core prompt be reworded.
        let is_near = |at: usize| stated[at].abs_diff(measured[at]) <= 2;
        stale.extend((!is_near(0) || !is_near(1)).then_some((row, measured)));
    }
    assert_eq!(stale, [], "docs/cache.md has other figures");
}

#[test]
fn a_stable_half_that_varies_is_paid_for_on_every_turn() {
    let stamp = |request: Request, turn| request.file("AGENTS.md", format!("This is turn {turn}."));
    for format in [Format::Anthropic, Format::OpenAiChat] {
        assert_eq!(play(format, Placement::Tail, false, stamp).stable_half_paid, TURNS);
    }
}
