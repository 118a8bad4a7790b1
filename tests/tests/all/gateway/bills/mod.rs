//! Seeded sessions, played directly and through the gateway. Its figures must match the bills.

mod provider;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prompt_host_tests::{Scratch, Script, Server, Upstream};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use provider::{Account, Api, MINIMUM, PRICES};

/// Each session pauses once, for longer than the provider keeps its cache.
const TURNS: [std::ops::Range<usize>; 2] = [0..6, 6..10];
const LIFETIME: Duration = Duration::from_secs(10);
/// The flags of each gateway. The route after them goes directly.
const ROUTES: [&str; 3] = ["", "--append-only", "--append-only --plugins plugins"];
const WORDS: [&str; 12] = [
    "a",
    "the",
    "of",
    "crate",
    "ledger",
    "invoice",
    "supplier",
    "dispatch",
    "rye",
    "oven",
    "is",
    "reconciliation",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Steady,
    Clock,
    /// A clock, and each turn is a conversation of its own.
    Commands,
    /// A clock at the end, and each conversation has two turns.
    Errands,
    Retrieved,
    Notes,
    /// A line of the system text is another on every third turn.
    Edited,
    /// The client sets no breakpoint.
    Unmarked,
}

const HABITS: [Habit; 8] = {
    use Habit::*;
    [Steady, Clock, Commands, Errands, Retrieved, Notes, Edited, Unmarked]
};

/// The same lines for the same seed.
fn prose(seed: usize, lines: usize) -> String {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut line =
        |_| Vec::from_iter((0..12).map(|_| WORDS[random.next_u32() as usize % 12])).join(" ");
    Vec::from_iter((0..lines).map(&mut line)).join("\n")
}

struct Session {
    api: Api,
    habit: Habit,
    seed: usize,
}

impl Session {
    fn system(&self, turn: usize) -> String {
        let Self { seed, .. } = *self;
        let rules = format!("# Rules\n{}\n\n# Stock\n{}", prose(seed, 90), prose(seed + 1, 30));
        match self.habit {
            Habit::Steady | Habit::Unmarked => rules,
            Habit::Clock | Habit::Commands => format!("Time: 09:{turn:02}\n\n{rules}"),
            Habit::Errands => format!("{rules}\n\nTime: 09:{turn:02}"),
            Habit::Retrieved => {
                format!("{rules}\n\n<context>\n{}\n</context>", prose(seed + 50 + turn, 6))
            }
            Habit::Notes => format!("{rules}\n\n# Notes\n{}", prose(seed + 2, 1 + turn / 2)),
            Habit::Edited => format!("{rules}\n\n# Mode\n{}", prose(seed + 3 + turn / 3, 1)),
        }
    }

    fn answer(&self, turn: usize) -> String {
        prose(self.seed + 30 + turn, 2)
    }

    /// The turn that opened the conversation of `turn`.
    fn first(&self, turn: usize) -> usize {
        match self.habit {
            Habit::Commands => turn,
            Habit::Errands => turn - turn % 2,
            _ => 0,
        }
    }

    fn request(&self, turn: usize) -> (&'static str, Value) {
        let said = (self.first(turn)..=turn).flat_map(|it| {
            let lines = 5 + (self.seed + 7 * it) % 40;
            [("user", prose(self.seed + 10 + it, lines)), ("assistant", self.answer(it))]
        });
        let mut messages =
            Vec::from_iter(said.map(|(role, text)| json!({"role": role, "content": text})));
        messages.pop();
        let system = self.system(turn);
        let with_system =
            [vec![json!({"role": "system", "content": system})], messages.clone()].concat();
        let marked = |text: &Value| match self.habit {
            Habit::Unmarked => text.clone(),
            _ => json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]),
        };
        match self.api {
            Api::Anthropic => {
                let last = &mut messages.last_mut().unwrap()["content"];
                *last = marked(last);
                let system = marked(&system.into());
                (
                    "/v1/messages",
                    json!({"model": "claude-sonnet-4-6", "max_tokens": 99, "system": system, "messages": messages}),
                )
            }
            Api::Chat => {
                ("/v1/chat/completions", json!({"model": "acme-1", "messages": with_system}))
            }
            Api::Responses => (
                "/v1/responses",
                json!({"model": "gpt-4.1", "store": false, "instructions": system, "input": messages}),
            ),
            Api::Ollama => {
                ("/api/chat", json!({"model": "acme-1", "stream": false, "messages": with_system}))
            }
            Api::Gemini => {
                let contents = messages.iter().map(|it| {
                    let role = if it["role"] == "user" { "user" } else { "model" };
                    json!({"role": role, "parts": [{"text": it["content"]}]})
                });
                let body = json!({"systemInstruction": {"parts": [{"text": system}]}, "contents": Vec::from_iter(contents)});
                ("/v1beta/models/gemini-3.5-flash:generateContent", body)
            }
        }
    }
}

/// What a gateway reports in dollars: spent, lost, saved and savable.
fn figures(server: &Server) -> [f64; 4] {
    let status = server.get("/api/cache").json();
    let amounts =
        [&status["spent"], &status["lost"], &status["saved"], &status["append-only"]["savable"]];
    amounts.map(|it| it["dollars"].as_f64().unwrap_or(0.0))
}

fn figures_match_the_bills(api: Api) {
    // By the key, which is one session's on one route.
    let accounts = Arc::<Mutex<HashMap<String, Account>>>::default();
    let for_upstream = Arc::clone(&accounts);
    let upstream = Upstream::answering(move |request| {
        let [key, said] = ["authorization", "x-say"].map(|name| request.header(name).unwrap());
        let mut accounts = for_upstream.lock().unwrap();
        Script::json(
            200,
            &accounts.get_mut(key).unwrap().answer(api, &request.json(), &said.replace('|', "\n")),
        )
    });
    let (dir, [input, cached, written, output]) = (Scratch::new(), PRICES);
    let config = format!(
        "prices.'*' = {{ input = {input}, cached = {cached}, written = {written}, output = {output} }}\n\
         models.'*' = {{ cache-minimum = {MINIMUM}, cache-lifetime = {} }}\nplugin-dirs = []",
        LIFETIME.as_secs()
    );
    dir.write("host.toml", config)
        .write("plugins/house.md", format!("+++\n+++\n{}", prose(1, 120)));
    let servers = ROUTES.map(|flags| dir.serve(&format!("--upstream {}/v1 {flags}", upstream.url)));

    let mut reported = HashMap::<String, [f64; 4]>::new();
    let key = |habit: Habit, route: usize| format!("Bearer {habit:?}-{route}");
    for turns in TURNS {
        if turns.start > 0 {
            accounts.lock().unwrap().values_mut().for_each(Account::expire);
            std::thread::sleep(LIFETIME);
        }
        for (habit, route) in
            HABITS.into_iter().flat_map(|it| [0, 1, 2, 3].map(|route| (it, route)))
        {
            let (session, key) =
                (Session { api, habit, seed: 100 * (1 + habit as usize) }, key(habit, route));
            let (server, url) =
                (servers.get(route), servers.get(route).map_or(&upstream.url, |it| &it.url));
            let before = server.map(figures).unwrap_or_default();
            for turn in turns.clone() {
                let mut all = accounts.lock().unwrap();
                let account = all.entry(key.clone()).or_default();
                if session.first(turn) == turn {
                    account.open_conversation();
                }
                drop(all);
                let (path, body) = session.request(turn);
                let request =
                    Server::client().post(format!("{url}{path}")).header("authorization", &key);
                let request = request.header("x-say", session.answer(turn).replace('\n', "|"));
                let mut reply =
                    request.content_type("application/json").send(body.to_string()).unwrap();
                assert_eq!(reply.status(), 200, "{:?}", reply.body_mut().read_to_string());
            }
            let (after, total) =
                (server.map(figures).unwrap_or_default(), reported.entry(key).or_default());
            *total = std::array::from_fn(|kind| total[kind] + after[kind] - before[kind]);
        }
    }

    let accounts = accounts.lock().unwrap();
    let mut wrong = Vec::new();
    let mut savings = Vec::new();
    for habit in HABITS {
        let bills = [0, 1, 2, 3].map(|route| &accounts[&key(habit, route)]);
        let direct = bills[3].dollars;
        // So little is at stake in these that half a block of 128 tokens on each turn shows.
        let rounding = match (api, habit) {
            (Api::Responses, Habit::Errands) => TURNS[1].end as f64 * 64.0 * (input - cached) / 1e6,
            _ => 0.0,
        };
        for (route, flags) in ROUTES.into_iter().enumerate() {
            let [spent, lost, saved, savable] = reported[&key(habit, route)];
            let bill = bills[route];
            assert!(
                (spent - bill.dollars).abs() < 1e-9,
                "{habit:?} {flags}: {spent} for {}",
                bill.dollars
            );
            let would_save = if route == 0 { bill.dollars - bills[1].dollars } else { 0.0 };
            let pairs = [
                ("lost", lost, bill.lost_dollars),
                ("saved", saved, direct - bill.dollars),
                ("savable", savable, would_save),
            ];
            for (what, said, truth) in pairs {
                let line = format!(
                    "{api:?} {habit:?} `{flags}`: {what} {said:.5}, truly {truth:.5}, of {direct:.5}"
                );
                println!("{line}");
                // Where an overlay costs about what the flag saves, the rest is too small to be known so well.
                let allowed = (0.05 * truth.abs()).max(0.01 * direct).max(rounding);
                wrong.extend(((said - truth).abs() > allowed).then_some(line));
            }
            savings.push((direct - bill.dollars) / direct);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    // Ollama's own API gets no updates, so it has only losses.
    assert!(
        savings.iter().any(|it| *it < -0.05)
            && (api == Api::Ollama || savings.iter().any(|it| *it > 0.3))
    );

    let status = servers[0].get("/api/cache").json();
    let expired = status["breaks"].as_array().unwrap().iter().find(|it| it["cause"] == "expired");
    assert!(expired.unwrap()["place"].as_str().unwrap().starts_with("idle for "));
}

#[test]
fn on_each_api_the_figures_are_within_a_twentieth_of_the_bills() {
    // Together, so that they share the pause.
    std::thread::scope(|scope| {
        for api in [Api::Anthropic, Api::Chat, Api::Responses, Api::Gemini, Api::Ollama] {
            scope.spawn(move || figures_match_the_bills(api));
        }
    });
}
