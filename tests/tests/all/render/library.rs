use prompt_host::{Code, Request, Status};
use prompt_host_tests::{Guest, Scratch};

#[test]
fn a_plugin_that_counts_its_calls_returns_the_same_text_every_time() {
    // Adds its count to the first byte of a text, in memory that would keep the change.
    let count = |result: usize| {
        let text = format!("(i32.load (i32.const {}))", result + 8);
        format!(
            "(global.set $calls (i32.add (global.get $calls) (i32.const 1)))
             (i32.store8 {text} (i32.add (i32.load8_u {text}) (global.get $calls)))"
        )
    };
    let guest = Guest::new()
        .prefix("0 stable calls")
        .turn_suffix("0 turn calls")
        .items("(global $calls (mut i32) (i32.const 0))")
        .on_call(&count(Guest::STABLE))
        .on_turn(&count(Guest::TURN));
    let dir = Scratch::new();
    dir.plugin("counter", &guest).write("host.toml", "[limits]\nmemo-bytes = 0");
    let host = dir.builder().config(dir.path("host.toml")).build().unwrap();
    for _ in 0..20 {
        let prompt = host.render(&Request::new("x")).unwrap();
        assert!(
            prompt.stable().contains("1 stable calls")
                && prompt.dynamic().ends_with("1 turn calls")
        );
    }
}

#[test]
fn one_host_serves_more_threads_than_the_sandbox_has_slots() {
    let dir = Scratch::new();
    let host = dir.builder().strict(true).build().unwrap();
    let stable = host.render(&Request::new("mimo-v2-pro")).unwrap().stable().to_owned();
    std::thread::scope(|scope| {
        for year in 2000..2100 {
            let (host, stable) = (&host, &stable);
            scope.spawn(move || {
                for day in 10..20 {
                    let date = format!("{year}-01-{day}");
                    let prompt = host.render(&Request::new("mimo-v2-pro").date(&date)).unwrap();
                    assert!(prompt.stable() == stable && prompt.dynamic().contains(&date));
                }
            });
        }
    });
}

#[test]
fn errors_carry_a_code_a_hint_and_their_causes() {
    let dir = Scratch::new();
    dir.plugin("bad", &Guest::new().on_call("unreachable"));
    let lenient = dir.builder().build().unwrap().render(&Request::new("x")).unwrap();
    assert_eq!(
        (lenient.plugins()[0].name(), lenient.plugins()[0].status()),
        ("bad", Status::Failed)
    );

    let error = dir.builder().strict(true).build().unwrap().render(&Request::new("x")).unwrap_err();
    assert_eq!(
        (error.code(), error.causes()[0].code),
        (Code::STRICT_FAILURE, Code::PLUGIN_TRAPPED)
    );
    assert!(error.hint().contains("--strict"));
}

#[test]
fn the_memo_never_gives_one_requests_prompt_to_another() {
    let dir = Scratch::new();
    let shared = dir.builder().build().unwrap();
    let base = || Request::new("gpt-5.4").context("Three people.");
    let mut facts = prompt_host::Facts::default();
    facts.docs = Some("docs".into());
    let requests = [
        base(),
        base().model("mimo-v2-pro"),
        base().provider("openai"),
        base().agent("support"),
        base().mode(prompt_host::Mode::Minimal),
        base().personality(prompt_host::Personality::Off),
        base().tools([prompt_host::Tool::new("cron")]),
        base().facts(facts),
        base().file("SOUL.md", "Dry."),
        base().file("SOUL.md", "Warm."),
        base().core("Mine."),
    ];
    let texts: Vec<String> =
        requests.iter().map(|request| shared.render(request).unwrap().text()).collect();
    for (request, text) in requests.iter().zip(&texts) {
        assert_eq!(dir.builder().build().unwrap().render(request).unwrap().text(), *text);
        assert_eq!(texts.iter().filter(|other| *other == text).count(), 1);
    }
}
