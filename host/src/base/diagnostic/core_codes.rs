super::code::codes! {
    INVALID_OPTION = "invalid-option":
        "A flag or builder option has a value that cannot be used."
        => "use one of the values that the documentation of the flag or option lists";
    INVALID_CONFIG = "invalid-config":
        "`host.toml`, or a file that it names, has a mistake."
        => "correct the key that the message names";
    INVALID_REQUEST = "invalid-request":
        "The request is not valid JSON, or a field has a value that cannot be used."
        => "correct the field that the message names";
    INVALID_ENCODING = "invalid-encoding":
        "A file is neither UTF-8 nor UTF-16 with a byte order mark."
        => "save the file as UTF-8";
    PASSED_OVER = "passed-over":
        "A file was skipped because it only looks like a plugin, or a plugin or skills directory contains none."
        => "correct it, or remove it";
    WRITE_FAILED = "write-failed":
        "A file could not be written."
        => "check that the directory exists, that it is writable and that the disk is not full";
    UNKNOWN_AGENT = "unknown-agent":
        "`host.toml` has `[agents]`, but not the one that the request names, so it gets the defaults."
        => "add an `[agents.NAME]` table for it; it can be empty";
    UNKNOWN_CLIENT = "unknown-client":
        "The request names a client that has no profile, or `host.toml` seems to misspell a bundled one."
        => "use one of the names listed, or add a `[clients.NAME]` table to host.toml";
    UNKNOWN_PLUGIN = "unknown-plugin":
        "`host.toml` configures a plugin that is not loaded."
        => "`host list` shows the plugins that are loaded";
    NO_PLUGIN_APPLIED = "no-plugin-applied":
        "No plugin applies to this model. The message gives each plugin's reason."
        => "if this id is a deployment name, map it to its model under `[aliases]` in host.toml";
    SECTION_CONFLICT = "section-conflict":
        "Two plugins override one section. The first by priority, then name, wins."
        => "to settle it, add the section to `deny` under the other's `[plugins.NAME]`, or disable that plugin";
    HINT_CONFLICT = "hint-conflict":
        "Two plugins set one request hint to different values. The first by priority, then name, wins."
        => "set `priority` under `[plugins.NAME]` to choose the winner";
    TEXT_WITHHELD = "text-withheld":
        "Part of a contribution is left out by `deny`, by a dropped section, by a required plugin's own section, or because personality is off."
        => "nothing to do if that is what you meant";
    SECTION_REPLACED = "section-replaced":
        "A plugin replaced a section of the caller's own prompt, or the operator's own wording."
        => "to keep yours, add the section to `deny` under `[plugins.NAME]`";
    MARKER_QUOTED = "marker-quoted":
        "A cache-boundary marker is treated as ordinary text, so it does not split the prompt."
        => "nothing to do if it is a quotation; your own prompt's marker needs a line to itself, outside code fences";
    LINE_LEFT_OUT = "line-left-out":
        "A line of the operator's own wording has a placeholder with no value."
        => "supply the value, or start the line with `{{?NAME}}` to mark it as optional";
    REQUIRED_PLUGIN_FAILED = "required-plugin-failed":
        "A plugin with `required = true` is missing or failed, so there is no prompt."
        => "repair the plugin, or remove `required` to render without it";
    STRICT_FAILURE = "strict-failure":
        "Strict mode is on, and there was a warning or an error."
        => "fix the reported problems, or run without `--strict`";
    UNKNOWN_VARIANT = "unknown-variant":
        "A request asks for a variant that the configuration does not have."
        => "name one under `[variants]` in host.toml, or `default`";
    HOST_FAULT = "host-fault":
        "A system error: the host ran out of memory, threads, file descriptors or sandbox slots, or I/O failed. No prompt is returned, because it might be incomplete."
        => "try again; if it persists, raise the process's limits or check the disk";
    VARIES_BY_TURN = "varies-by-turn":
        "A plugin's suffix or hints change with the turn. The stable half is unchanged, but the history after them can be billed again."
        => "use tail placement for a suffix, or `deny` the part under `[plugins.NAME]`";
    PROMPT_VARIES = "prompt-varies":
        "`host check` got different text from two renders that must agree."
        => "something outside the request changed between the renders; look for what writes to the file or plugin named";
}
