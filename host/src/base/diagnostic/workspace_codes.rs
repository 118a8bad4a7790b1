super::code::codes! {
    FILE_MISSING = "file-missing":
        "A file or directory that was specified does not exist."
        => "check the path; those in host.toml are relative to that file";
    FILE_UNREADABLE = "file-unreadable":
        "A file cannot be read, or is a directory, a pipe or a symbolic link loop."
        => "make it a regular file that this user can read";
    FILE_TOO_LARGE = "file-too-large":
        "A file exceeds its size limit, and was not read."
        => "shorten it, or raise its limit under `[limits]`";
    LINK_DANGLING = "link-dangling":
        "A symbolic link's target does not exist."
        => "repair or remove the link";
    LINK_BLOCKED = "link-blocked":
        "A symbolic link points outside its workspace or plugin directory."
        => "add the target's directory to `allow-links` in host.toml";
    WORKSPACE_EMPTY = "workspace-empty":
        "The workspace has none of the files that the prompt uses, and no skills."
        => "specify the directory that contains AGENTS.md";
    FILE_AMBIGUOUS = "file-ambiguous":
        "Two file names differ only in letter case, and only one is used."
        => "merge them, and remove one";
    FILE_CUT = "file-cut":
        "A workspace file was truncated to fit its budget. The message lists the headings that were lost."
        => "shorten the file, or raise `max-chars` or `total-max-chars` under `[bootstrap]`";
    FILE_LEFT_OUT = "file-left-out":
        "The request supplies a file that this prompt has no place for."
        => "sub-agents get only AGENTS.md, TOOLS.md and added files that are not memory";
    HIDDEN_TEXT = "hidden-text":
        "A workspace file, a skill or a section file has characters that the model reads and a person does not see."
        => "if you did not put them there, remove them, and distrust the file's source";
    CORE_FACTS_UNUSED = "core-facts-unused":
        "The request supplies files, facts or a turn's context that its prompt has no place for."
        => "with your own `core`, write them into it";
    SKILL_INVALID = "skill-invalid":
        "A SKILL.md has no usable front matter, so the skill is not listed."
        => "start the file with `name:` and `description:` between two `---` lines";
    SKILL_METADATA = "skill-metadata":
        "A skill's `metadata` cannot be read, so it is listed without checking its requirements."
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
        "Some settings were imported from an OpenClaw configuration. The message lists their keys."
        => "flags and host.toml override these";
    OPENCLAW_AMBIGUOUS = "openclaw-ambiguous":
        "A key of an OpenClaw configuration may be interpreted differently by OpenClaw and by the host."
        => "make it explicit there, or override it in host.toml";
    OPENCLAW_UNREAD = "openclaw-unread":
        "An OpenClaw configuration has keys that can change OpenClaw's prompt, and that the host does not read."
        => "supply the values that you need as `[facts]` or in the request, or use the gateway to keep OpenClaw's own prompt";
}
