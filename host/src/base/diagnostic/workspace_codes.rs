super::code::codes! {
    FILE_MISSING = "file-missing":
        "A file or folder that was named does not exist."
        => "check the path; those in host.toml are relative to that file";
    FILE_UNREADABLE = "file-unreadable":
        "A file cannot be read, or is a folder, a pipe or a loop of links."
        => "make it a regular file that this user can read";
    FILE_TOO_LARGE = "file-too-large":
        "A file is past its size limit, and was not read."
        => "shorten it, or raise its limit under `[limits]`";
    LINK_DANGLING = "link-dangling":
        "A link points at nothing."
        => "repair or remove the link";
    LINK_BLOCKED = "link-blocked":
        "A link leads out of its workspace or plugin directory."
        => "add the folder that it leads to to `allow-links` in host.toml";
    WORKSPACE_EMPTY = "workspace-empty":
        "The workspace has none of the files that the prompt takes, and no skills."
        => "name the folder that holds AGENTS.md";
    FILE_AMBIGUOUS = "file-ambiguous":
        "Two files have the same name but for letter case, and only one is used."
        => "merge them, and remove one";
    FILE_CUT = "file-cut":
        "A workspace file is over its budget. The message lists the headings that were lost."
        => "shorten the file, or raise `max-chars` or `total-max-chars` under `[bootstrap]`";
    FILE_LEFT_OUT = "file-left-out":
        "The request gives a file that this prompt has no place for."
        => "sub-agents get only AGENTS.md, TOOLS.md and added files that are not memory";
    HIDDEN_TEXT = "hidden-text":
        "A workspace file, a skill or a section file has characters that the model reads and a person does not see."
        => "if you did not put them there, remove them, and distrust the file's source";
    CORE_FACTS_UNUSED = "core-facts-unused":
        "The request gives files, facts or a turn's context that its prompt has no place for."
        => "with your own `core`, write them into it";
    SKILL_INVALID = "skill-invalid":
        "A SKILL.md has no usable front matter, so the skill is not listed."
        => "start the file with `name:` and `description:` between two `---` lines";
    SKILL_METADATA = "skill-metadata":
        "A skill's `metadata` cannot be read, so it is listed whatever it requires."
        => "write `metadata` as YAML or JSON, without aliases";
    SKILL_SHADOWED = "skill-shadowed":
        "Another skill of the same name is listed in this one's place."
        => "rename one of them if you want both";
    SKILL_NOT_LISTED = "skill-not-listed":
        "A skill is hidden from the model, or needs something that the given facts rule out."
        => "`host context detail` gives each skill's status";
    SKILLS_SHORTENED = "skills-shortened":
        "Descriptions were shortened to fit the skills budget."
        => "raise `max-chars` under `[skills]`, or shorten the longest descriptions";
    SKILL_DROPPED = "skill-dropped":
        "A skill does not fit the budget even without descriptions."
        => "raise `max-chars` or `max-count` under `[skills]`, or remove skills";
    OPENCLAW_IMPORT = "openclaw-import":
        "Lists the keys that were taken from an OpenClaw configuration."
        => "flags and host.toml win over these";
    OPENCLAW_AMBIGUOUS = "openclaw-ambiguous":
        "A key of an OpenClaw configuration may mean something else to OpenClaw than to the host."
        => "make it plain there, or set your own in host.toml";
    OPENCLAW_UNREAD = "openclaw-unread":
        "An OpenClaw configuration has keys that can change OpenClaw's prompt, and that the host does not read."
        => "give what you need of them as `[facts]` or in the request, or use the gateway to keep OpenClaw's own prompt";
}
