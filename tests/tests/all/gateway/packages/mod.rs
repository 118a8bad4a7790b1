//! What the tests of the wheel and of the npm package share.

mod npm;
mod wheel;

use std::process::{Child, Command};

use prompt_host_tests::{Guest, Received, Run, Scratch, Script, Server, Upstream};

use super::apis::{Api, Part};

const TEXT: &str = "The house plugin was here.";
/// LiteLLM starts only with a key that is long enough.
const KEY: &str = "sk-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// A folder with one plugin, for every model.
fn with_plugin() -> Scratch {
    let dir = Scratch::new();
    dir.write("host.toml", "plugin-dirs = [\"plugins\"]");
    dir.plugin("house", &Guest::new().prefix(TEXT).hint("temperature", "0.25"));
    dir
}

/// With more plugins in `hostile/`, each for the model of its name.
fn with_hostile_plugins() -> Scratch {
    let dir = with_plugin();
    for (name, guest) in [
        ("trapping", Guest::new().on_call("unreachable")),
        ("straying", Guest::new().on_call("(drop (i32.load (i32.const -8)))")),
        ("recursing", Guest::new().items("(func $deep (call $deep))").on_call("(call $deep)")),
        ("spinning", Guest::new().on_call("(loop $again (br $again))")),
    ] {
        let manifest = format!("name = \"{name}\"\nversion = \"1.0.0\"\nmodels = [\"{name}\"]");
        dir.pack(&format!("hostile/{name}.wasm"), &manifest, &guest);
    }
    dir
}

fn provider() -> Upstream {
    Upstream::answering(|request| {
        let mut apis = [Api::Chat, Api::Responses, Api::Anthropic].into_iter();
        match apis.find(|api| request.target.contains(api.path())) {
            Some(api) => api.script(&[Part::Text("Done.")], request.json()["stream"] == true),
            None => Script::head(404, &[]),
        }
    })
}

/// A server that ends with its test, even one that fails.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// The status and body of the reply to a POST to a server on port 8400 that may still be starting.
fn post_when_up(server: &mut Running, path: &str, body: &str) -> Option<(u16, String)> {
    (0..1800).find(|_| {
        assert_eq!(server.0.try_wait().unwrap(), None, "the server has ended");
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::net::TcpStream::connect("127.0.0.1:8400").is_ok()
    })?;
    let request = Server::client().post(format!("http://127.0.0.1:8400{path}"));
    let request = request.header("content-type", "application/json");
    let mut reply = request.header("authorization", format!("Bearer {KEY}")).send(body).ok()?;
    Some((reply.status().as_u16(), reply.body_mut().read_to_string().ok()?))
}

/// Validates, renders, serves and applies. Returns what `body.json` was sent as.
fn try_the_command(dir: &Scratch, command: impl Fn(&str) -> Command) -> String {
    let upstream = provider();
    let run = |line| Run::of(&mut command(line));
    run("validate plugins/house.wasm").succeeds();
    run("render --model acme-1").succeeds().prints(&[TEXT]);
    run("render --no-such-flag").exits(2);

    let body = Api::Chat.request("acme-1", "Hello", false);
    dir.write("body.json", body.to_string());
    let line = format!("serve --listen 127.0.0.1:8400 --upstream {}/v1", upstream.url);
    let mut server = Running(command(&line).spawn().unwrap());
    let (status, _) = post_when_up(&mut server, Api::Chat.path(), &body.to_string()).unwrap();
    assert_eq!(status, 200);
    let sent = upstream.take_one().body;
    assert!(sent.contains(TEXT));
    assert_eq!(run("apply body.json --api openai-chat").succeeds().stdout, sent);
    sent
}

/// `clients` makes `count` requests to the URL that it is given, in conversations of three turns.
/// Given a host.toml too, it adds the overlay itself.
fn clients_send_what_the_gateway_does(count: usize, clients: impl Fn(&Scratch) -> Command) {
    let (dir, upstream) = (with_plugin(), provider());
    let gateway = dir.serve(&format!("--upstream {}/v1 --append-only", upstream.url));
    let sent = |args: &[&str]| {
        Run::of(clients(&dir).args(args)).succeeds();
        upstream.take()
    };
    let (forwarded, direct) = (sent(&[&gateway.url]), sent(&[&upstream.url, "host.toml"]));
    assert_eq!([forwarded.len(), direct.len()], [count, count]);
    let seen = |request: &Received| {
        let mut headers = request.headers.clone();
        headers.retain(|(name, _)| name != "connection" && name != "accept-encoding");
        headers.sort();
        (request.target.clone(), headers, request.body.clone())
    };
    for (forwarded, direct) in forwarded.iter().zip(&direct) {
        assert_eq!(seen(direct), seen(forwarded));
        assert!(direct.body.contains(TEXT));
    }
    assert!(direct.chunks(3).all(|turns| turns[2].body.contains("<system_update_")));
}
