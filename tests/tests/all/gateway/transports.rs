//! SOCKS proxies, HTTP/2 and certificates, for upstreams and for downloads.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prompt_host_tests::{Run, Scratch, Script, Server, Upstream};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::gateway::apis::Api;

const PLUGIN: &str = "+++\nname = \"acme\"\nversion = \"1.0.0\"\n+++\nAcme.\n";
const AS_HINTED: &str = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
const TRUST: (&str, &str) = ("SSL_CERT_FILE", "certificate.pem");

/// The address of a SOCKS 5 proxy that takes each connection to `upstream`, and each login and
/// host name that it is given.
fn socks_proxy(upstream: &Upstream) -> (String, mpsc::Receiver<[String; 3]>) {
    fn read(stream: &mut TcpStream, count: u8) -> Vec<u8> {
        let mut bytes = vec![0; count.into()];
        stream.read_exact(&mut bytes).unwrap();
        bytes
    }
    /// A text that has its length before it, and `skipped` bytes before that.
    fn field(stream: &mut TcpStream, skipped: u8) -> String {
        let length = read(stream, skipped + 1).pop().unwrap();
        String::from_utf8(read(stream, length)).unwrap()
    }
    let (listener, (report, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (address, target) = (listener.local_addr().unwrap(), upstream.url.replace("http://", ""));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            field(&mut client, 1);
            client.write_all(&[5, 2]).unwrap();
            let (user, password) = (field(&mut client, 1), field(&mut client, 0));
            client.write_all(&[1, 0]).unwrap();
            report.send([user, password, field(&mut client, 4)]).unwrap();
            read(&mut client, 2);
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            let server = TcpStream::connect(&target).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    (address.to_string(), asked)
}

fn add(dir: &Scratch, arguments: &str, environment: &[(&str, &str)]) -> Run {
    dir.write("plugins/README.md", "Ours.").write("host.toml", "plugin-dirs = [\"plugins\"]");
    let mut host = dir.host();
    Run::of(host.args(["add", "--yes"]).args(arguments.split(' ')).envs(environment.to_vec()))
}

#[test]
fn a_socks_proxy_gets_the_login_and_the_name_and_the_server_gets_neither() {
    let (dir, upstream) = (Scratch::new(), Upstream::start());
    let (address, asked) = socks_proxy(&upstream);
    let proxy = format!("socks5h://me:hunter2@{address}");
    let environment = [("ALL_PROXY", &*proxy), ("HTTP_PROXY", ""), ("NO_PROXY", "")];
    let server = dir.serve_with("--upstream http://provider.invalid/v1", &environment);
    upstream.then(Script::head(204, &[])).then(Script::head(200, &[]).write(PLUGIN));
    // The plugin has no signature.
    upstream.then(Script::head(404, &[]));
    server.get("/v1/models").has_status(204);
    add(&dir, "--plain-http files.invalid http://files.invalid/acme.md", &environment).succeeds();

    let expected =
        ["provider.invalid", "files.invalid", "files.invalid"].map(|host| ["me", "hunter2", host]);
    assert_eq!(Vec::from_iter(asked.try_iter()), expected);
    let sent = upstream.take();
    let seen =
        Vec::from_iter(sent.iter().map(|it| (&*it.target, it.header("proxy-authorization"))));
    assert_eq!(seen[..2], [("GET /v1/models", None), ("GET /acme.md", None)]);
    assert!(!server.log_with("through a proxy").contains("hunter2"));
}

/// The URL of a server that has a plugin, and answers a POST with its version of HTTP and its body.
/// It speaks HTTP/2, unless the handshake chooses HTTP/1.1.
fn echo_server(tls: Option<ServerConfig>) -> String {
    async fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, is_http1: bool) {
        let answer = service_fn(async |request: hyper::Request<Incoming>| {
            let version = format!("{:?}", request.version());
            let body = request.into_body().collect().await?.to_bytes();
            let echo = json!({"version": version, "sent": String::from_utf8_lossy(&body)});
            let text = if body.is_empty() { PLUGIN.into() } else { echo.to_string() };
            hyper::Result::Ok(hyper::Response::new(text))
        });
        let stream = TokioIo::new(stream);
        if is_http1 {
            http1::Builder::new().serve_connection(stream, answer).await.ok();
        } else {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, answer).await.ok();
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    let acceptor = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
    let accept_all = async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Some(acceptor) = &acceptor else {
                tokio::spawn(serve(stream, false));
                continue;
            };
            if let Ok(stream) = acceptor.accept(stream).await {
                let is_http1 = stream.get_ref().1.alpn_protocol() == Some(b"http/1.1");
                tokio::spawn(serve(stream, is_http1));
            }
        }
    };
    std::thread::spawn(move || runtime.block_on(accept_all));
    url
}

/// Makes `certificate.pem` in `dir`, and starts a server with it that offers `protocols`.
fn tls_server(dir: &Scratch, options: &str, protocols: &[&str]) -> String {
    let make = format!(
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out {} {options}",
        TRUST.1
    );
    Run::of(dir.command("openssl").args(make.split_whitespace())).succeeds();
    let certificate = CertificateDer::from_pem_file(dir.path(TRUST.1)).unwrap();
    let key = PrivateKeyDer::from_pem_file(dir.path("key.pem")).unwrap();
    #[allow(deprecated, reason = "only one provider is built")]
    let builder = ServerConfig::builder().with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    echo_server(Some(config))
}

/// The first request is large, so that the server can refuse it while it is still being sent.
#[track_caller]
fn is_overlaid_over(server: &Server, version: &str) {
    for said in ["A".repeat(3 << 20), "Hi.".into()] {
        let request = Api::Chat.request("gpt-5.4", &said, false);
        let echo = server.post(Api::Chat.path(), &request).has_status(200).json();
        let sent = echo["sent"].as_str().unwrap();
        assert!(sent.contains("Output Contract") && sent.contains(&said));
        assert_eq!(echo["version"], version);
    }
}

#[test]
fn an_upstream_may_speak_only_http2() {
    let (dir, url) = (Scratch::new(), echo_server(None));
    is_overlaid_over(&dir.serve(&format!("--upstream {url}/v1")), "HTTP/2.0");
    let server = dir.serve(&format!("--upstream {url}/v1"));
    assert_eq!(server.get("/v1/files/acme.md").has_status(200).body, PLUGIN);
}

#[test]
#[ignore = "needs openssl"]
fn over_tls_http2_is_for_a_server_that_has_nothing_else() {
    for (protocols, version) in
        [(&["h2"][..], "HTTP/2.0"), (&[], "HTTP/2.0"), (&["h2", "http/1.1"], "HTTP/1.1")]
    {
        let dir = Scratch::new();
        let url = tls_server(&dir, AS_HINTED, protocols);
        is_overlaid_over(&dir.serve_with(&format!("--upstream {url}/v1"), &[TRUST]), version);
        if !protocols.is_empty() {
            add(&dir, &format!("{url}/acme.md"), &[TRUST]).succeeds();
        }
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_certificate_that_is_refused_gets_its_remedy() {
    let remake = "-addext basicConstraints=CA:FALSE -addext subjectAltName=";
    let for_another = AS_HINTED.replace("127.0.0.1", "127.0.0.2");
    for (options, trusted, protocol, hint) in [
        ("", TRUST.1, "http/1.1", remake),
        ("-addext subjectAltName=IP:127.0.0.1", TRUST.1, "h2", remake),
        ("-addext basicConstraints=CA:FALSE", TRUST.1, "http/1.1", remake),
        (AS_HINTED, "other.pem", "http/1.1", "to trust a private CA"),
        (&for_another, TRUST.1, "http/1.1", "names and dates"),
    ] {
        let dir = Scratch::new();
        tls_server(&dir, AS_HINTED, &[]);
        dir.write("other.pem", dir.read(TRUST.1));
        let (url, trust) = (tls_server(&dir, options, &[protocol]), [(TRUST.0, trusted)]);
        let server = dir.serve_with(&format!("--upstream {url}/v1"), &trust);
        let refusal = server.get("/v1/models").has_status(502).body;
        assert!(refusal.contains(hint), "{options}: {refusal}");
        add(&dir, &format!("{url}/acme.md"), &trust).exits(1).says(&[hint]);
        Run::of(dir.host().args(["status", "--url", &url]).envs(trust)).exits(1).says(&[hint]);
    }
}
