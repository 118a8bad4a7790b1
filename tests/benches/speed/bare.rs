//! One fresh call through the host, against wasmtime alone with the same engine settings.

#[path = "../../../host/src/engine/sandbox/settings.rs"]
#[expect(dead_code, reason = "only the pooled settings are measured")]
mod settings;

use std::hint::black_box;

use ::prompt_host::{Request, Tool};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use crate::samples::{Samples, row};
use crate::workload::{SCAFFOLD_MODEL as MODEL, TOOLS, Workload};

wasmtime::component::bindgen!({ path: "../wit", world: "turn-aware-overlay" });
use self::prompt_host::plugin::types::{Context, PromptMode, Turn};

const DATE: &str = "2026-04-06";

pub fn fresh_call(workload: &Workload) {
    let engine = Engine::new(&settings::pooled()).unwrap();
    let bytes = std::fs::read(workload.scaffold()).unwrap();
    let component = Component::from_binary(&engine, &bytes).unwrap();
    let mut linker = Linker::new(&engine);
    linker.define_unknown_imports_as_traps(&component).unwrap();
    let linked = TurnAwareOverlayPre::new(linker.instantiate_pre(&component).unwrap()).unwrap();
    let context = Context {
        provider: String::new(),
        model: MODEL.into(),
        mode: PromptMode::Full,
        agent: "main".into(),
        tools: TOOLS.map(String::from).into(),
        settings: Vec::new(),
        extra: Vec::new(),
    };
    let turn = Turn {
        channel: None,
        capabilities: Vec::new(),
        phase: None,
        date: Some(DATE.into()),
        message: None,
        extra: Vec::new(),
    };
    let mut bare_call = |_| {
        let mut store = Store::new(&engine, ());
        store.set_fuel(200_000_000).unwrap();
        store.set_epoch_deadline(1);
        let instance = linked.instantiate(&mut store).unwrap();
        let result = instance
            .prompt_host_plugin_resolve_turn_contribution()
            .call_resolve(&mut store, &context, &turn);
        assert!(black_box(result.unwrap().unwrap()).dynamic_suffix.is_some());
    };

    // A render into an empty prompt: the call, its limits and its text checks, and little else.
    let host = workload.host();
    let request = Request::new(MODEL).tools(TOOLS.map(Tool::new)).core("").date(DATE);
    let mut our_call =
        |_| assert!(black_box(host.render(&request).unwrap()).dynamic().contains(DATE));
    let [ours, bare] = Samples::in_rounds(20, 2500, [&mut our_call, &mut bare_call]);
    row("one fresh call, against bare wasmtime", &ours, &bare, ours.p50() / bare.p50());
}
