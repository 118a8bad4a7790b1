super::code::codes! {
    INVALID_LOCK = "invalid-lock":
        "`host.lock` is damaged, or is in a format that this host does not know."
        => "restore it from version control, or delete it, review the plugins and run `host lock`";
    PLUGIN_NOT_PINNED = "plugin-not-pinned":
        "`host.lock` exists and does not pin this version of the plugin, so the file is refused."
        => "review the file, then accept it with `host lock NAME@VERSION`";
    PLUGIN_CHANGED = "plugin-changed":
        "The file has the pinned version but not the pinned SHA-256, so it is refused."
        => "restore the file; if the change is a real upgrade, accept it with `host lock NAME@VERSION`";
    PINNED_PLUGIN_MISSING = "pinned-plugin-missing":
        "`host.lock` pins a plugin that is not in any plugin directory."
        => "restore the file, or drop the pin with `host lock NAME`";
    SIGNATURE_MISSING = "signature-missing":
        "Keys are trusted under `[trust]`, and the plugin has no `.minisig` file, so it is refused."
        => "get the signature from the vendor, or sign the file with `minisign -Sm FILE`";
    SIGNATURE_INVALID = "signature-invalid":
        "The plugin's signature is damaged, is for a different file, or was made by a key that is not trusted for this plugin."
        => "restore the file; if it is a real upgrade, install its new `.minisig` too";
    LAST_GOOD_KEPT = "last-good-kept":
        "A change could not be loaded, so the server keeps serving the last good version. A restart would lose that version."
        => "repair or remove the file that the accompanying error names";
    PLUGIN_COMPILING = "plugin-compiling":
        "A new plugin file is still being compiled. Every other change has been loaded."
        => "wait; it goes live when it has compiled and passed its test cases";
    RESTART_NEEDED = "restart-needed":
        "`[gateway]` or `[upstreams]` has changed since the server started, but the old values stay in use until a restart."
        => "restart `host serve`, or undo the change";
    LISTEN_FAILED = "listen-failed":
        "The server cannot listen on its address."
        => "stop the process that is using the port, or choose another with `--listen 127.0.0.1:PORT`";
    TOKEN_REQUIRED = "token-required":
        "The request lacks the server's token, or has a wrong one."
        => "send the value of the server's PROMPT_HOST_TOKEN in the `X-Prompt-Host-Token` header";
    HOST_NOT_ALLOWED = "host-not-allowed":
        "The request's `Host` is not an IP address, `localhost` or one of `allowed-hosts`."
        => "add the name to `allowed-hosts` under `[server]` in host.toml";
    ORIGIN_NOT_ALLOWED = "origin-not-allowed":
        "The request comes from a web page of another site."
        => "call the service from a program, or from its own page";
    UNKNOWN_ROUTE = "unknown-route":
        "The server has no such path."
        => "`GET /openapi.json` lists the routes";
    METHOD_NOT_ALLOWED = "method-not-allowed":
        "The path does not accept this HTTP method."
        => "the `Allow` header lists the accepted methods";
    REQUEST_TOO_LARGE = "request-too-large":
        "The request's body exceeds the size limit."
        => "send less; `request-bytes` under `[limits]` sets the limit";
    REQUEST_TOO_DEEP = "request-too-deep":
        "The request's JSON is nested too deeply."
        => "flatten the deepest value, which is usually a tool's `parameters`";
    REQUEST_TIMEOUT = "request-timeout":
        "The request's body did not arrive in time."
        => "send the whole body at once";
    OVERLOADED = "overloaded":
        "The server's queue is full."
        => "try again shortly; if it persists, look for a slow plugin in `host status --verbose`, or add a replica";
    SHUTTING_DOWN = "shutting-down":
        "The server was told to stop, and a reply outlasted `shutdown-millis`."
        => "send the request again";
    SERVER_UNREACHABLE = "server-unreachable":
        "`host status` could not reach the server, or could not read its response."
        => "start `host serve`, or give its address with `--url`";
}
