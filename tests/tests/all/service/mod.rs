//! `host serve`, `host lock` and `host status`, as an operator uses them.

mod api;
mod compiling;
mod guard;
mod live_host;
mod lock;
mod monitoring;
mod network;
mod overload;
mod plugin_keys;
mod reload;
mod signatures;
mod soak;
mod variants;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use prompt_host_tests::{Guest, Scratch, Server};
use serde_json::Value;

/// No bundled plugin is for this model.
const MODEL: &str = "acme-1";

const ENDLESS_LOOP: &str = "(loop $again (br $again))";

/// A folder with an empty plugin directory, and a host.toml that names it and then has `config`.
fn set_up(config: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("plugins/README.md", "Our overlays.");
    configure(&scratch, config);
    scratch
}

fn configure(scratch: &Scratch, config: &str) {
    scratch.move_in("host.toml", format!("plugin-dirs = [\"plugins\"]\n{config}"));
}

/// A Markdown plugin whose text is `NAME says VERSION.`
fn markdown(name: &str, version: &str) -> String {
    format!("+++\nname = \"{name}\"\nversion = \"{version}\"\n+++\n{name} says {version}.\n")
}

/// The same as a component, with `more` in its manifest.
fn component(scratch: &Scratch, name: &str, version: &str, more: &str) -> Vec<u8> {
    let guest = Guest::new().prefix(&format!("{name} says {version}."));
    let manifest = format!("name = \"{name}\"\nversion = \"{version}\"\n{more}");
    scratch.pack(".packed.wasm", &manifest, &guest);
    std::fs::read(scratch.path(".packed.wasm")).unwrap()
}

fn remove(scratch: &Scratch, path: &str) {
    std::fs::remove_file(scratch.path(path)).unwrap();
}

fn stable(server: &Server) -> String {
    server.render(MODEL)["stable"].as_str().unwrap().into()
}

/// Every render on the way must succeed too.
#[track_caller]
fn wait_for_text(server: &Server, text: &str) {
    server.wait_until(text, |server| stable(server).contains(text));
}

/// The diagnostic with this code, once `/api/plugins` has it.
#[track_caller]
fn wait_for_problem(server: &Server, code: &str) -> Value {
    let mut found = None;
    server.wait_until(code, |server| {
        found = diagnostics(server).into_iter().find(|found| found["code"] == code);
        found.is_some()
    });
    found.unwrap()
}

fn diagnostics(server: &Server) -> Vec<Value> {
    server.get("/api/plugins").has_status(200).json()["diagnostics"].as_array().unwrap().clone()
}

/// The first plugin of this name in an answer.
#[track_caller]
fn plugin<'a>(answer: &'a Value, name: &str) -> &'a Value {
    answer["plugins"].as_array().unwrap().iter().find(|plugin| plugin["name"] == name).unwrap()
}

/// A connection that has sent `text`.
fn connect(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// A `POST /api/render` that has sent its head alone.
fn open_render(server: &Server, headers: &str) -> TcpStream {
    let start = "POST /api/render HTTP/1.1\r\nHost: localhost\r\nConnection: close";
    connect(server, &format!("{start}\r\n{headers}\r\n\r\n"))
}

fn read_all(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}
