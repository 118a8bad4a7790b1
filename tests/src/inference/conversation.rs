//! A conversation with an assistant whose system text changes, as agents' do.

use serde_json::Value;

use super::{ChatClient, Completion, message};

pub const TURNS: usize = EXCHANGES.len();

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

const MEMORIES: [&str; 3] = [
    "- The supplier of brake pads now delivers on Thursdays.",
    "- The staging database is reset every night.",
    "- Gift cards cannot be refunded.",
];

/// What a search of the shop's handbook finds for each question.
const PASSAGES: [&str; TURNS] = [
    "Swaps: open the order, remove the item and add the new one. The price is adjusted at once.",
    "Returns: the customer prints a label from the order's page, and has thirty days to post it.",
    "Refunds: the bank takes three to five working days to show the money on a statement.",
    "Shipping: the express van leaves at noon, and reaches most towns on the next working day.",
    "Stock: the service holds the true count. The storefront asks it when a page is first shown.",
    "Caching: product pages are kept in a cache, and each entry has a lifetime of its own.",
    "Checkout: every item is reserved for a quarter of an hour while the customer pays.",
    "Releases: a change is merged after its tests pass and one colleague has read it.",
    "Migrations: each has a step up and a step down, and both are tried on staging first.",
    "Logs: they are kept for ninety days, and everyone on the team can search them.",
];

/// The replies are fixed, so that every run sends the same histories whatever the model says.
const EXCHANGES: [(&str, &str); 10] = [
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
];

/// What differs from one turn to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Nothing,
    /// The system text opens with the time.
    Clock,
    /// As `Clock`, and each question is a conversation of its own.
    Commands,
    /// A section above the instructions has another passage on each turn.
    RetrievedFirst,
    /// That section is the last.
    RetrievedLast,
    /// The memory at the end of the system text gains a line on every third turn.
    Memory,
    /// The last section is most of the system text, and its last line has the time.
    LargeBlock,
    /// Each turn is on the next day, which only a header says.
    Date,
}

impl Change {
    pub fn system_text(self, turn: usize) -> String {
        let time = format!("2026-04-06 09:{:02}", turn * 5);
        let retrieved = format!("## From the handbook\n{}", PASSAGES[turn]);
        match self {
            Self::Nothing | Self::Date => INSTRUCTIONS.into(),
            Self::Clock | Self::Commands => format!("Current time: {time}\n\n{INSTRUCTIONS}"),
            Self::RetrievedFirst => {
                INSTRUCTIONS.replacen("\n\n", &format!("\n\n{retrieved}\n\n"), 1)
            }
            Self::RetrievedLast => format!("{INSTRUCTIONS}\n\n{retrieved}"),
            Self::Memory => [&[INSTRUCTIONS], &MEMORIES[..turn / 3]].concat().join("\n"),
            Self::LargeBlock => {
                let shelf = |number| format!("- Shelf {number} holds {} boxes.\n", number * 7 % 31);
                let shelves: String = (1..=60).map(shelf).collect();
                format!("{INSTRUCTIONS}\n\n## Stock\n{shelves}- Counted at {time}")
            }
        }
    }

    /// The messages of a turn, which is counted from 0.
    pub fn messages(self, turn: usize) -> Vec<Value> {
        let earlier = if self == Self::Commands { &[] } else { &EXCHANGES[..turn] };
        let mut messages = vec![message("system", &self.system_text(turn))];
        for (question, answer) in earlier {
            messages.extend([message("user", question), message("assistant", answer)]);
        }
        messages.push(message("user", EXCHANGES[turn].0));
        messages
    }
}

/// Plays every turn against `url`, and asks for one token on each.
pub fn play(url: &str, change: Change) -> Vec<Completion> {
    let mut client = ChatClient::new(url);
    let play_turn = |turn| {
        client.date = (change == Change::Date).then(|| format!("2026-04-{:02}", 6 + turn));
        client.complete(&change.messages(turn), 1)
    };
    (0..TURNS).map(play_turn).collect()
}
