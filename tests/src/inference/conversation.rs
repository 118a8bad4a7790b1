//! A conversation with an assistant whose system text changes, as agents' do.

use super::{ChatClient, Completion, message};

pub const MAX_TURNS: usize = EXCHANGES.len();

const INSTRUCTIONS: &str = "\
You are the assistant of a small team that runs an online shop for bicycle parts.

## How to work
- Answer the question that was asked, and then stop.
- If a request has two readings, say which one you took.
- Never invent an order number, a price or a delivery date.
- Give amounts in euros, and weights in grams.

## Orders
- An order can be changed until the warehouse has packed it.
- A refund goes back to the card or account that paid.
- Parts that have been fitted can be returned only if they are faulty.
- Batteries travel by road, and never by air.

## The shop's code
- The storefront is in `web/`, and the stock service is in `stock/`.
- Run the tests before you say that a change works.
- A database migration needs a way back.
- Keep customers' names and addresses out of logs.

## Memory
- The team prefers short answers.
- The main warehouse is closed on Sundays.";

const MEMORIES: [&str; 5] = [
    "- The supplier of brake pads now delivers on Thursdays.",
    "- The staging database is reset every night.",
    "- Gift cards cannot be refunded.",
    "- The photo studio is booked until the end of the month.",
    "- Tyres are stored on the upper floor.",
];

/// The replies are fixed, so that every run sends the same histories whatever the model says.
const EXCHANGES: [(&str, &str); 12] = [
    (
        "A customer ordered the wrong chain this morning. Can we still swap it for another?",
        "Yes, as long as the warehouse has not packed it. Check the order's status first.",
    ),
    (
        "It was packed an hour ago. What should I tell the customer to do now?",
        "Ask them to return the chain unfitted, and to order the right one today.",
    ),
    (
        "They paid by card, but would like the refund in cash. Is that allowed?",
        "No. The refund goes back to the card that paid for the order.",
    ),
    (
        "Another customer wants a battery by tomorrow. Could we send it by air?",
        "No, batteries travel only by road. Offer the fastest road service.",
    ),
    (
        "The stock count for inner tubes looks wrong on the site. Where do I start?",
        "Start in the stock service, and compare its count with the one that the storefront shows.",
    ),
    (
        "The service says forty and the page says twelve. What could cause that?",
        "The page is probably showing a cached count. See when that entry expires.",
    ),
    (
        "You were right, the entry never expires. Is a lifetime of one minute sensible?",
        "Yes, provided that the checkout asks the stock service again before it takes payment.",
    ),
    (
        "I have made that change on my branch. Can I tell the team that it works?",
        "Run the tests first. If they pass, say so, and name the ones that you ran.",
    ),
    (
        "They pass. I also want to drop the old column for the count. Anything to watch?",
        "The migration needs a way back, so keep a copy of the column until the release has settled.",
    ),
    (
        "While debugging I logged each order with its address. May that stay in?",
        "No. Log the order number alone, and remove the lines that were already written.",
    ),
    (
        "Done. Could the warehouse recount the inner tubes for us on Sunday?",
        "The main warehouse is closed on Sundays, so ask for Monday morning.",
    ),
    (
        "Thank you. Please sum up what is still open from this conversation.",
        "The chain's return, the battery's delivery, the migration and the recount.",
    ),
];

/// What differs from one turn to the next.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Nothing,
    /// The system text opens with the time.
    Clock,
    /// The memory at the end of the system text gains a line, once in so many turns.
    Memory {
        every: usize,
    },
    /// Each turn is on the next day, which only a header says.
    Date,
}

impl Change {
    fn system_text(self, turn: usize) -> String {
        match self {
            Self::Nothing | Self::Date => INSTRUCTIONS.into(),
            Self::Clock => format!("Current time: 2026-04-06 09:{:02}\n\n{INSTRUCTIONS}", turn * 5),
            Self::Memory { every } => {
                [&[INSTRUCTIONS], &MEMORIES[..turn / every]].concat().join("\n")
            }
        }
    }
}

/// Plays the first `turns` turns, and asks for one token on each.
pub fn play(mut client: ChatClient, change: Change, turns: usize) -> Vec<Completion> {
    let mut history = Vec::new();
    let play_turn = |(turn, (question, answer)): (usize, &(&str, &str))| {
        client.date = matches!(change, Change::Date).then(|| format!("2026-04-{:02}", 6 + turn));
        history.push(message("user", question));
        let system = message("system", &change.system_text(turn));
        let completion = client.complete(&[&[system], &history[..]].concat(), 1);
        history.push(message("assistant", answer));
        completion
    };
    EXCHANGES[..turns].iter().enumerate().map(play_turn).collect()
}
