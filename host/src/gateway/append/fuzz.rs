//! Append-only, going on from any head and record that a store could give.

use std::sync::{Arc, LazyLock};

use serde::de::IgnoredAny;

use super::CacheOutcome;
use super::lineage::{Lineage, Origin, Source};
use super::plan::Appender;
use super::record::{Head, Record};
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::{Api, Purpose};
use crate::wire::body::Body;
use crate::wire::digest::Digest;
use crate::wire::document::{Document, Indexed};

/// It runs no plugin, so nothing is compiled.
static LIVE: LazyLock<(LiveHost, Prompt)> = LazyLock::new(|| {
    let bundled = ["mimo-overlay", "openai-gpt5-overlay", "personality"];
    let builder =
        bundled.into_iter().fold(Host::builder().isolated(true), |it, name| it.disable(name));
    let live = LiveHost::new(builder).unwrap();
    let prompt = live.current().host().render(&Request::new("x").core("Help.")).unwrap();
    (live, prompt)
});

pub(crate) fn fuzz_record(head: &Arc<Head>, record: &Record, request: &[u8]) {
    let Ok(document) = Document::from_bytes(request) else { return };
    let (live, prompt) = &*LIVE;
    let (host, _) = live.host_for(&live.lease());
    let client = host.client_for("", "");
    // The chain of N messages is N, so that an anchor can be guessed.
    let chains: Vec<Digest> = (0..64).collect();
    for body in Api::ALL.into_iter().filter_map(|api| Body::new(api, document.root()).ok()) {
        let (api, model) = (body.api, body.model());
        let append = |head: Option<(&Arc<Head>, &Record)>| {
            let origin = head.map_or(Origin::Opening, |(head, record)| {
                let (is_parent, is_asked_again, has_same_lease) = (true, false, true);
                Origin::Proven(Source { head, record, is_parent, is_asked_again, has_same_lease })
            });
            let (lineage, purpose) = (Lineage { chains: &chains, origin }, Purpose::Turn);
            Appender { live, host: &host, prompt, client, lineage, api, purpose, model: &model }
                .append(&Indexed::new(request.to_vec().into(), None).unwrap())
        };
        let Some((opening, sent)) = append(None) else { continue };
        assert_eq!(sent, None, "a request's own text changed it");

        // With another basis it would be given up unread.
        let record = Record { basis: opening.record.basis, ..record.clone() };
        let (appended, sent) = append(Some((head, &record))).unwrap();
        assert!((0.0..=1.0).contains(&appended.spared_share));
        assert!(appended.head.told(&appended.record.insertions).is_some(), "it cannot be replayed");
        if appended.outcome == CacheOutcome::Rebased && appended.diagnostics.is_empty() {
            assert_eq!(sent, None, "a record that was given up changed the request");
        }
        if let Some(sent) = &sent {
            serde_json::from_str::<IgnoredAny>(sent.trim_start_matches('\u{feff}')).unwrap();
        }
        let (retried, again) = append(Some((&appended.head, &appended.record))).unwrap();
        if retried.diagnostics == appended.diagnostics {
            assert_eq!(again, sent, "a retry is sent differently");
        }
    }
}
