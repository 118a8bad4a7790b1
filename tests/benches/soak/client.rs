//! A client that holds one conversation after another, and checks what the provider was told.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prompt_host_tests::Server;
use serde_json::json;

const TURNS: usize = 5;
const LARGE_BYTES: usize = 30_000_000;

#[derive(Debug, Default)]
pub struct Count {
    /// Right answers, by their `X-Prompt-Host-Cache`.
    pub right: BTreeMap<String, usize>,
    /// Those of them to a large body.
    pub large: usize,
    pub overloaded: usize,
    pub wrong: BTreeMap<String, usize>,
}

impl Count {
    pub fn add(mut self, other: Self) -> Self {
        for (sum, more) in [(&mut self.right, other.right), (&mut self.wrong, other.wrong)] {
            more.into_iter().for_each(|(key, count)| *sum.entry(key).or_default() += count);
        }
        Self {
            large: self.large + other.large,
            overloaded: self.overloaded + other.overloaded,
            ..self
        }
    }
}

pub fn talk(url: &str, user: usize, is_large: bool, done: &AtomicBool) -> Count {
    // So that the clients do not all end their turns at once.
    std::thread::sleep(Duration::from_millis(10 * (user as u64 % 1000)));
    let (client, url, mut count) =
        (Server::client(), format!("{url}/v1/chat/completions"), Count::default());
    for turn in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
        let system = format!("User <u{user}>\nTime <c{turn}>\n{}", "Work with care.\n".repeat(600));
        let mut messages = vec![json!({"role": "system", "content": system})];
        for role in ["user", "assistant"].iter().cycle().take(2 * (turn % TURNS) + 1) {
            messages.push(json!({"role": role, "content": "Some words. ".repeat(200)}));
        }
        let mut body = json!({"model": "acme-1", "stream": true, "messages": messages}).to_string();
        if is_large {
            body = body.replacen("Some", &"A".repeat(LARGE_BYTES), 1);
        }
        let session = format!("the-session-{user}-{}-of-the-soak", turn / TURNS);
        let reply = client.post(&url).header("x-prompt-host-conversation", session).send(body);
        let read = reply.and_then(|reply| {
            let (head, mut body) = reply.into_parts();
            Ok((head, body.read_to_string()?))
        });
        let fault = match read {
            Ok((head, text)) if head.status == 503 && text.contains("overloaded") => {
                count.overloaded += 1;
                std::thread::sleep(Duration::from_secs(1));
                continue;
            }
            Ok((head, text)) if head.status == 200 && is_right(&text, user, turn) => {
                let outcome = head.headers["x-prompt-host-cache"].to_str().unwrap();
                *count.right.entry(outcome.into()).or_default() += 1;
                count.large += usize::from(is_large);
                continue;
            }
            Ok((head, text)) => {
                format!("{}: {}", head.status, &text[text.len().saturating_sub(150)..])
            }
            Err(error) => error.to_string(),
        };
        *count.wrong.entry(fault).or_default() += 1;
    }
    count
}

/// Whether the stream is whole, and the provider got this user's text and latest time, with the
/// three texts of the plugins from one generation.
fn is_right(stream: &str, user: usize, turn: usize) -> bool {
    let numbers = |kind: char| -> Vec<usize> {
        let marks = stream.split('<').filter_map(|rest| rest.strip_prefix(kind)?.split_once('>'));
        marks.filter_map(|(number, _)| number.parse().ok()).collect()
    };
    let generation = numbers('a');
    stream.ends_with("data: [DONE]\n\n")
        && numbers('u') == [user]
        && numbers('c').last() == Some(&turn)
        && generation.len() == 1
        && [numbers('b'), numbers('t')].iter().all(|others| *others == generation)
}
