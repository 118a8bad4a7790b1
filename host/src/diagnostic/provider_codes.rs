super::code::codes! {
    INVALID_BODY = "invalid-body":
        "A request body is not JSON, is nested too deeply, or is of no known API."
        => "give a body of Anthropic Messages, OpenAI Responses or Chat Completions, as it was sent";
    UNKNOWN_HINT = "unknown-hint":
        "A plugin gave a request hint, or a value for one, that this host does not know. It is not sent."
        => "docs/providers.md lists the hints; to silence it, add `request_hints` to `deny` under `[plugins.NAME]`";
    HINT_NOT_SENT = "hint-not-sent":
        "A request hint is left out, because the caller set that field or the model is not known to take it."
        => "if the model does take it, say so under `[models.\"GLOB\"]` in host.toml";
    HINT_ADJUSTED = "hint-adjusted":
        "The model is not known to take the reasoning effort that a plugin asked for, so the nearest is sent."
        => "if the model does take it, set `efforts` under `[models.\"GLOB\"]` in host.toml";
    BELOW_CACHE_MINIMUM = "below-cache-minimum":
        "The tools and the stable half are too short for the provider to cache on their own."
        => "a prompt this short costs little; if the figure is out of date, set `cache-minimum` under `[models.\"GLOB\"]`";
    CACHE_MINIMUM_UNKNOWN = "cache-minimum-unknown":
        "The host has no figure for the shortest prefix that this model caches."
        => "if you know it, set `cache-minimum` under `[models.\"GLOB\"]` in host.toml";
    BREAKPOINT_DROPPED = "breakpoint-dropped":
        "Anthropic takes four cache breakpoints, and the stable half needs one, so the earliest in the conversation are left out."
        => "keep `cache_control` on the latest messages only";
    SYSTEM_MESSAGE_MOVED = "system-message-moved":
        "The conversation has a system message where the format allows none, so its text ends the dynamic half."
        => "to have that text cached, pass it as `core` or put it in a workspace file";
    TAIL_UNSAFE = "tail-unsafe":
        "Tail placement is asked for on a conversation that it may harm."
        => "use `system` placement for this conversation";
    BRIEF_UNUSABLE = "brief-unusable":
        "The request has a `brief`, but its prompt has no Subagent Context to show it in."
        => "render a brief in `minimal` mode, with no `core`, and keep the `subagent_context` section";
}
