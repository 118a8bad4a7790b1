super::code::codes! {
    INVALID_BODY = "invalid-body":
        "A request body is not JSON, is nested too deeply, or is not of the API that it should be."
        => "give a body of an API that `host apply --help` lists, as it was sent";
    OVERLAY_NOT_SENT = "overlay-not-sent":
        "The provider would refuse this request with system text, as Gemini does one with `cachedContent`, so it goes as it came."
        => "send the system text and the tools in the request, and leave caching to the provider";
    UNKNOWN_HINT = "unknown-hint":
        "A plugin returned a request hint, or a value for one, that this host does not know. It is not sent."
        => "docs/overlays.md lists the hints; to silence it, add `request_hints` to `deny` under `[plugins.NAME]`";
    HINT_NOT_SENT = "hint-not-sent":
        "A request hint is left out, because the caller set that field, or the model is not known to accept it in this request."
        => "if the model does accept it, say so under `[model]` in the plugin's manifest, or `[models.\"GLOB\"]` in host.toml";
    HINT_ADJUSTED = "hint-adjusted":
        "The model is not known to accept the reasoning effort or the temperature that a plugin asked for, so the nearest is sent."
        => "if the model does accept it, set `efforts` or `max-temperature` under `[models.\"GLOB\"]` in host.toml";
    FIELD_CHANGED = "field-changed":
        "A plugin's request rule changed, renamed or removed a field that the caller gave."
        => "to keep the caller's fields, add `request_rules` to `deny` under `[plugins.NAME]`";
    FIELD_LEFT_ALONE = "field-left-alone":
        "A request rule is not applied to a field, which has another type than the rule expects, or would make the request invalid."
        => "limit the rule with `when` to the APIs and providers that it is for";
    FIELD_NOT_GRANTED = "field-not-granted":
        "A request rule names a field that is not built in, so it needs the operator's consent. The plugin's other changes are made."
        => "if you accept it, add the field to `allow-fields` under `[plugins.NAME]`";
    RULE_CONFLICT = "rule-conflict":
        "The rules of two plugins name one field. Those of the required plugin, or else of the one with the higher priority, are applied."
        => "set `priority` under `[plugins.NAME]`, or add `request_rules` to one plugin's `deny`";
    HISTORY_REPAIRED = "history-repaired":
        "A plugin asked for a repair, and the history needed it. No text is lost."
        => "to send the history as it came, add `request_rules` to `deny` under `[plugins.NAME]`";
    BELOW_CACHE_MINIMUM = "below-cache-minimum":
        "The tools and the stable half are too short for the provider to cache on their own."
        => "a prompt this short costs little; if the figure is out of date, set `cache-minimum` under `[models.\"GLOB\"]`";
    CACHE_MINIMUM_UNKNOWN = "cache-minimum-unknown":
        "The host does not know the shortest prefix that this model caches."
        => "if you know it, set `cache-minimum` under `[models.\"GLOB\"]` in host.toml";
    BREAKPOINT_DROPPED = "breakpoint-dropped":
        "Anthropic allows four cache breakpoints, and the stable half needs one, so the earliest in the conversation are left out."
        => "keep `cache_control` on the latest messages only";
    SYSTEM_MESSAGE_MOVED = "system-message-moved":
        "The conversation has a system message where the format or the model allows none, so its text is moved to the end of the system text."
        => "to have that text cached, pass it as `core` or put it in a workspace file; if the model accepts one mid-conversation, set `late-system` under `[models.\"GLOB\"]`";
    SYSTEM_MESSAGE_UNFIT = "system-message-unfit":
        "A system message carries more than text, such as an `output_config`, where the format or the model has no place for it."
        => "send it in a separate system message, after a user message, to a model that accepts one";
    CONVERSATION_EMPTY = "conversation-empty":
        "A request body has no conversation, so it is not ready to send."
        => "give `--message` or `--messages`, or add the messages to the body yourself";
    MESSAGE_NOT_SENT = "message-not-sent":
        "`turn.message` is not the last user message of `messages`. Plugins may read it, but the body does not carry it."
        => "add it to the end of `messages`, or leave `turn.message` out";
    FIELD_NOT_SENT = "field-not-sent":
        "The request has a field for a provider's body that the chosen format has no place for."
        => "choose a provider's format that supports it, or leave the field out";
    TOOL_KEY_DROPPED = "tool-key-dropped":
        "A tool has keys besides its name, description, schema and `strict`. They are not sent."
        => "put the schema under `parameters`; a tool that needs other keys goes in `params.tools`, in the API's shape";
    TOOL_REFUSED = "tool-refused":
        "A tool has a name or a schema that providers refuse."
        => "name it with up to 64 letters, digits, `_` and `-`, and give it a schema of type `object`";
    TOOLS_NEED_RESPONSES = "tools-need-responses":
        "On Chat Completions this model accepts tools only with reasoning turned off."
        => "use `--format openai-responses`; if your server accepts both, set `chat-effort-with-tools` under `[models.\"GLOB\"]`";
    TAIL_UNSAFE = "tail-unsafe":
        "Tail placement was requested for a conversation in which it may cause errors or stale text."
        => "use `system` placement for this conversation";
    THINKING_DROPPED = "thinking-dropped":
        "The model refuses its earlier thinking blocks behind a prefix that has changed, and the host's own text may have changed it. The provider is asked to drop the blocks that no longer fit, or they are taken out."
        => "to keep the model's earlier reasoning, use plugins whose text stays the same from turn to turn, with `system` placement";
    UNKNOWN_TIME_ZONE = "unknown-time-zone":
        "The fact `time-zone` is not a name in the IANA database, so a request with no date of its own gives plugins none."
        => "set `time-zone` under `[facts]` to a name such as Europe/Berlin";
    BRIEF_UNUSABLE = "brief-unusable":
        "The request has a `brief`, but its prompt has no Subagent Context to show it in."
        => "render a brief in `minimal` mode, with no `core`, and keep the `subagent_context` section";
}
