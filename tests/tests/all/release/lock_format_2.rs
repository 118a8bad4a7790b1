//! `fixtures/lock-format-2` has a lock with a source and a variant's pin. It is never edited.

use crate::release::copy_of;

#[test]
fn the_lock_opens_and_is_written_back_whole() {
    let dir = copy_of("lock-format-2");
    let frozen = dir.read("host.lock");
    dir.run("render --strict --model acme-1").succeeds().prints(&["ONE"]);
    dir.run("render --strict --model acme-1 --variant next").succeeds().prints(&["TWO"]);
    dir.run("lock").succeeds().prints(&["0 changes"]);
    for version in ["1.1.0", "1.0.0"] {
        dir.run(&format!("lock acme@{version}")).succeeds().prints(&["1 change"]);
    }
    assert_eq!(dir.read("host.lock"), frozen);
}
