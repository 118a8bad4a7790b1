super::code::codes! {
    REGISTRY_FAILED = "registry-failed":
        "A registry or a web server could not be reached, or gave an answer that cannot be used."
        => "check the address and the network, and try again";
    REGISTRY_DENIED = "registry-denied":
        "A registry wants credentials, or does not let these ones do that."
        => "check the repository's name, and sign in with `docker login REGISTRY`";
    NOT_PUBLISHED = "not-published":
        "The source has no such repository, tag or file."
        => "check the address, and the version";
    INSECURE_TRANSPORT = "insecure-transport":
        "A request would have gone over plain HTTP to another machine, so it was not sent."
        => "use HTTPS, or pass `--plain-http HOST[:PORT]` if you trust the network";
    DOWNLOAD_DAMAGED = "download-damaged":
        "A download was cut short, or does not have the digest that it should."
        => "try again; if it lasts, tell the publisher";
    WRONG_PLUGIN = "wrong-plugin":
        "A source gave a plugin with another name than the installed one, or another version than its tag."
        => "tell the publisher";
    SOURCE_CHANGED = "source-changed":
        "A plugin of this name is in use, and does not come from this source."
        => "if its publisher has moved, or you mean to change vendors, pass `--replace`";
    ALREADY_PUBLISHED = "already-published":
        "The registry has other bytes under this version, and operators may have pinned them."
        => "raise `version` in the manifest";
    NOT_CONFIRMED = "not-confirmed":
        "Nobody agreed to the installation, so nothing was installed."
        => "answer `y` at a terminal, or pass `--yes`";
}
