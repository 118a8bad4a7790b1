use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use prompt_host_tests::Scratch;

fn cached(dir: &Scratch) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir.path("cache/code")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_plugins_that_match_are_compiled_and_their_code_is_private() {
    let dir = Scratch::new();
    dir.render("--cache-dir cache --model claude-opus-4-6");
    dir.run("list --cache-dir cache").succeeds();
    assert_eq!(cached(&dir).len(), 0);
    dir.render("--cache-dir cache --model gpt-5.4");
    assert_eq!(cached(&dir).len(), 2);
    assert_eq!(fs::metadata(dir.path("cache/code")).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn damaged_code_is_compiled_again_and_sound_code_is_not() {
    let dir = Scratch::new();
    let render = || dir.render("--cache-dir cache --model gpt-5.4 --strict");
    let expected = render();
    let files = cached(&dir);
    let (file, sound, other) =
        (&files[0], fs::read(&files[0]).unwrap(), fs::read(&files[1]).unwrap());
    let written = fs::metadata(file).unwrap().modified().unwrap();
    render();
    assert_eq!(fs::metadata(file).unwrap().modified().unwrap(), written);

    let mut flipped = sound.clone();
    flipped[sound.len() / 3] ^= 1;
    for damaged in [&sound[..sound.len() / 2], &[], &flipped, &other] {
        fs::write(file, damaged).unwrap();
        assert_eq!(render(), expected);
        assert!(fs::read(file).unwrap() == sound);
    }
}

#[test]
fn a_cache_that_others_can_write_or_that_cannot_be_made_is_not_used() {
    let dir = Scratch::new();
    fs::create_dir_all(dir.path("cache/code")).unwrap();
    fs::set_permissions(dir.path("cache/code"), fs::Permissions::from_mode(0o777)).unwrap();
    let expected = dir.render("--cache-dir cache --model gpt-5.4");
    assert_eq!(cached(&dir).len(), 0);
    assert_eq!(dir.write("file", "").render("--cache-dir file/cache --model gpt-5.4"), expected);
}
