super::code::codes! {
    INVALID_PATH = "invalid-path":
        "A path under `/v1` has a segment that could lead out of the upstream's base."
        => "remove `.`, `..`, backslashes and empty segments from the path";
    SIDE_CALL = "side-call":
        "A coding agent's request has no tools and continues no conversation, as one for a title does. It gets only the required plugins."
        => "to have a plugin in these too, set `required = true` under `[plugins.NAME]`";
    NOT_CAPTURED = "not-captured":
        "The server keeps no requests, or no longer keeps the one that was asked for."
        => "`host serve --capture N` keeps the last N";
    UPSTREAM_UNREACHABLE = "upstream-unreachable":
        "The gateway could not connect to its upstream, or got no reply from it."
        => "check `--upstream`, and that the provider is up";
    UPSTREAM_TIMEOUT = "upstream-timeout":
        "The upstream was silent for longer than the limit."
        => "try again; `--upstream-timeout` sets the limit";
    UPSTREAM_CUT_OFF = "upstream-cut-off":
        "The upstream's reply ended before it was whole, or was past the size limit."
        => "discard what arrived, and try again";
}
