super::code::codes! {
    FILE_EXISTS = "file-exists":
        "`host new` or `host add` would have to overwrite a file, so it wrote nothing."
        => "choose another name, or move the file away";
    TOOLCHAIN_MISSING = "toolchain-missing":
        "The build command needs a program or a compiler target that is not installed."
        => "install it, and put it on PATH";
    BUILD_FAILED = "build-failed":
        "The manifest's build command failed, or did not write its `output`."
        => "see the build command's output for the cause";
    CASE_FAILED = "case-failed":
        "A plugin fails one of the test cases in its `[[cases]]`."
        => "correct the plugin, or the test case; `host inspect FILE --model ID` shows the text, and only a case with `api` and `body` sees rules and tool edits";
    NOT_DETERMINISTIC = "not-deterministic":
        "A plugin's text depends on the clock or on random numbers. Both are fixed during a render, so the text would be stale or always the same."
        => "build the text from the context alone; for the date, export the turn interface and read `turn.date`";
    MODEL_NOT_COVERED = "model-not-covered":
        "A plugin is unlikely to reach the models that it is meant for, or reaches others too."
        => "correct the glob, or add a test case with a model that it matches";
    SPELLING_NOT_COVERED = "spelling-not-covered":
        "A manifest's globs match a model, but not as Ollama, Bedrock or a GGUF file would name it."
        => "if the model is served under such a name, add a glob for it to `models`";
    INVALID_TEMPLATE = "invalid-template":
        "A Markdown plugin with `template = true` has a placeholder that is unknown, or that is not allowed in that position."
        => "docs/overlays.md lists the placeholders; a setting is `{{setting:KEY}}`, and `\\{{` gives two braces";
    TEMPLATE_OFF = "template-off":
        "A Markdown plugin has placeholders or settings, but is not a template, so its text is sent as it is written."
        => "put `template = true` at the top of its front matter, or `template = false` if the text is meant literally";
    NEVER_APPLIES = "never-applies":
        "A line, a hint's value, a setting or a rule of a plugin can have no effect on any request."
        => "correct its condition, or take it out";
    LIKELY_TYPO = "likely-typo":
        "A name or a word in a manifest is not a known one, but nearly."
        => "correct it";
    SUSPECT_TEXT = "suspect-text":
        "A plugin's text has something that was probably not meant for the model, such as an unfilled placeholder."
        => "correct the text; to quote such a thing on purpose, put it in backticks";
    TOOL_NOT_KNOWN = "tool-not-known":
        "A plugin's line or note is for a tool that none of the known agents has."
        => "correct the name, or name the tool in a test case's `tools`";
    RULE_UNTESTED = "rule-untested":
        "No test case meets a request rule's conditions, so nothing shows that the rule does what was meant."
        => "add a test case with `api`, `body` and `fields`";
    PREFIX_NOT_KEPT = "prefix-not-kept":
        "A plugin changes an earlier part of a conversation from one request to the next, so the provider's cache is lost."
        => "keep the text and the hints the same while the date, the channel and the phase are; text that follows each message needs `--placement tail`";
    NOTHING_CONTRIBUTED = "nothing-contributed":
        "A plugin returned no text and no hint in any call that `host validate` made."
        => "add its text, or a test case with the input that it reacts to";
    MATRIX_SAMPLED = "matrix-sampled":
        "A manifest allows more combinations than `host validate` tries, so it tried each value and a sample of the combinations."
        => "add a test case for each combination that matters";
    NEAR_LIMIT = "near-limit":
        "A call used more than 80% of its limit on fuel, memory or text."
        => "reduce its usage, because a longer tool list or message could take it over the limit";
    BUNDLED_OVERLAP = "bundled-overlap":
        "A bundled plugin applies to some of the same models, or has the same name."
        => "to replace it, use the same name, or have operators pass `--disable NAME`";
    SETTING_REMOVED = "setting-removed":
        "A plugin's new version lacks a setting or a value, so it fails for operators who set that."
        => "keep accepting it, or tell operators to change host.toml before they upgrade";
    VERSION_UNCHANGED = "version-unchanged":
        "A plugin's text changed and its version did not."
        => "raise `version` in the manifest";
}
