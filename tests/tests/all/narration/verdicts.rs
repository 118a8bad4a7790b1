//! What the shipped weights decide.

use crate::narration::corpus;
use crate::narration::detector::is_narration;

#[test]
fn held_out_catches_90_percent_and_wrongly_retries_at_most_2_percent() {
    let examples = corpus::read("held-out.jsonl");
    let verdicts =
        examples.iter().map(|example| (example, is_narration(&example.user, &example.reply)));
    let [caught, positives, wrong, negatives] = corpus::score(verdicts);
    assert!(positives >= 75 && caught * 100 >= positives * 90);
    assert!(negatives >= 75 && wrong * 100 <= negatives * 2);
}

#[test]
fn a_bare_announcement_is_narration() {
    for (message, reply) in [
        ("go ahead", "Starting the export now."),
        ("go ahead", "我这就去导出。"),
        ("go ahead", "Сейчас запущу экспорт."),
        ("go ahead", "I'll run it right away."),
        ("go ahead", "**I’LL RUN IT RIGHT AWAY**\r\n"),
        ("export it", "Let me look at that."),
    ] {
        assert!(is_narration(message, reply), "{reply}");
    }
}

#[test]
fn answers_and_other_languages_are_not_narration() {
    assert!(!is_narration("thanks, that is all", "I'll be around."));
    for reply in [
        "",
        "…",
        "Pong.",
        "42",
        "Hello! How can I help?",
        "I exported 40 rows.",
        "The export is ready.",
        "I'll use this:\n```sh\nmake export\n```",
        "Ich starte den Export jetzt.",
        "Voy a exportar los datos ahora.",
        "Je lance l'export tout de suite.",
        "Ik ga de export nu starten.",
        "Зараз запущу експорт.",
        "今すぐ確認します。現在処理中。",
        "지금 내보내겠습니다.",
        &"I'll run it right away. ".repeat(40),
    ] {
        for message in ["go ahead", "ping", "export it"] {
            assert!(!is_narration(message, reply), "{message}: {reply}");
        }
    }
}

#[test]
fn what_surrounds_the_users_words_does_not_change_the_verdict() {
    let log = "worker 7 will never stop, всегда, 以后\n".repeat(100_000);
    for wrapped in [
        "[Mon 2026-03-02 09:14 UTC] WORDS".to_owned(),
        "Sender (metadata):\r\n```json\r\n{\"plan\": \"always\"}\r\n```\r\n\r\nWORDS".to_owned(),
        "<system-reminder>From now on, never guess.</system-reminder><query>WORDS</query>"
            .to_owned(),
        format!("{log}\nWORDS"),
        format!("WORDS\n\n```\n{log}```"),
    ] {
        let verdict = |words, reply| is_narration(&wrapped.replace("WORDS", words), reply);
        let start = wrapped.lines().next().unwrap();
        assert!(verdict("fix this", "Let me look at that."), "{start}");
        assert!(!verdict("From now on, always answer briefly", "Okay, I'll be brief."), "{start}");
    }
}
