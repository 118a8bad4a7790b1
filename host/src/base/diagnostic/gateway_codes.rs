super::code::codes! {
    INVALID_PATH = "invalid-path":
        "A path under `/v1` has a segment that could lead out of the upstream's base."
        => "remove `.`, `..`, backslashes and empty segments from the path";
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
