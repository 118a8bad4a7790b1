//! A provider that streams back, slowly, what it was told.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use regex::bytes::Regex;
use serde_json::json;

const EVENTS: usize = 10;
const PAUSE: Duration = Duration::from_secs(1);

/// Gives its URL.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let marks = Regex::new("<[a-z][0-9]+>").unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (marks, thread) = (marks.clone(), thread::Builder::new());
            let thread = thread.stack_size(crate::SMALL_STACK_BYTES);
            thread.spawn(move || while answer(&stream, &marks).is_some() {}).unwrap();
        }
    });
    url
}

/// Its reply's text is every mark in the request, such as `<a12>`, in order.
fn answer(mut stream: &TcpStream, marks: &Regex) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length =
        head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    let told: String =
        marks.find_iter(&body).map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
    drop(body);

    let event =
        |text: &str| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}));
    let mut events = vec![event(" "); EVENTS];
    events.push(event(&told) + "data: [DONE]\n\n");
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length";
    stream.write_all(format!("{head}: {}\r\n\r\n", events.concat().len()).as_bytes()).ok()?;
    for (index, event) in events.iter().enumerate() {
        thread::sleep(if index == 0 { Duration::ZERO } else { PAUSE });
        stream.write_all(event.as_bytes()).ok()?;
    }
    Some(())
}
