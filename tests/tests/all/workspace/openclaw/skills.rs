use prompt_host_tests::{Answer, Scratch};
use serde_json::Value;

use super::{at_home, render};

fn skill(dir: &Scratch, folder: &str, more: &str) {
    dir.write(
        &format!(".home/{folder}/SKILL.md"),
        format!("---\ndescription: In {folder}.\n{more}\n---"),
    );
}

fn listed(answer: &Value) -> Vec<&str> {
    let skills = answer["skills"].as_array().unwrap().iter();
    skills.filter(|it| it["status"] == "listed").map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn each_folder_of_skills_wins_over_those_after_it() {
    let folders = [
        ".openclaw/workspace/skills",
        ".openclaw/workspace/.agents/skills",
        ".agents/skills",
        ".openclaw/skills",
        ".openclaw/agents/main/agent/workshop-skills",
        "later",
        "earlier",
    ];
    let dir = at_home("skills: { load: { extraDirs: ['~/earlier', '~/later'] } }");
    for (rank, folder) in folders.iter().enumerate() {
        (0..=rank).for_each(|name| skill(&dir, &format!("{folder}/{name}"), ""));
    }
    let answer = render(&dir, "--model x --strict");
    for (name, folder) in folders.iter().enumerate() {
        assert!(answer.stable().contains(&format!("In {folder}/{name}.")), "{folder}");
    }
}

#[test]
fn an_agent_has_the_skills_on_its_list_that_are_not_switched_off() {
    let dir = at_home(
        "skills: { entries: { off: { enabled: false }, other: { enabled: false }, a: { apiKey: 'SECRET' } } },
         agents: { ownership: 'explicit', defaults: { skills: ['a', 'off', 'keyed'] },
           entries: { main: {}, own: { skills: [' b '] }, bare: { skills: [] } } }",
    );
    for name in ["a", "b", "off"] {
        skill(&dir, &format!(".openclaw/skills/{name}"), "");
    }
    skill(&dir, ".openclaw/skills/keyed", "metadata: { openclaw: { skillKey: other } }");
    for (agent, names) in [("main", &["a"][..]), ("own", &["b"]), ("bare", &[])] {
        let answer = render(&dir, &format!("--model x --agent {agent}"));
        assert_eq!(listed(&answer), names);
        let reason = answer.item("skills", "name", "off")["reason"].as_str().unwrap();
        assert!(reason.contains("`skills.entries`"));
    }
}

#[test]
fn an_installers_link_is_followed_but_its_skill_must_stay_in_its_folder() {
    let dir = at_home("");
    skill(&dir, "store/maps", "");
    skill(&dir, ".agents/skills/both", "");
    dir.link(".home/.openclaw/skills/maps", "../../store/maps")
        .link(".home/.openclaw/skills/both", "../../.agents/skills/both");
    assert_eq!(listed(&render(&dir, "--model x --strict")), ["both", "maps"]);

    dir.link(".home/store/leak/SKILL.md", "../maps/SKILL.md")
        .link(".home/.openclaw/skills/leak", "../../store/leak");
    assert!(render(&dir, "--model x").message("link-blocked").contains("leak/SKILL.md"));
}

#[test]
fn allowed_link_targets_are_for_skills_alone() {
    for (targets, names) in [("[]", &[][..]), ("['~/store']", &["maps"])] {
        let dir = at_home(&format!("skills: {{ load: {{ allowSymlinkTargets: {targets} }} }}"));
        skill(&dir, "store/maps", "");
        dir.write(".home/store/notes.md", "Private.")
            .link(".home/.openclaw/workspace/skills/maps", "../../../store/maps")
            .link(".home/.openclaw/workspace/MEMORY.md", "../../store/notes.md");
        let answer = render(&dir, "--model x");
        assert_eq!(listed(&answer), names);
        assert_eq!(answer.item("files", "name", "MEMORY.md")["status"], "blocked");
    }
}
