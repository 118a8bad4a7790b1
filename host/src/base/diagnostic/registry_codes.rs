super::code::codes! {
    REGISTRY_FAILED = "registry-failed":
        "A registry or a web server could not be reached, or returned a response that cannot be used."
        => "check the address and the network, and try again";
    REGISTRY_DENIED = "registry-denied":
        "A registry requires credentials, or denied access with the ones that were sent."
        => "check the repository's name, and sign in with `docker login REGISTRY`";
    NOT_PUBLISHED = "not-published":
        "The source has no such repository, tag or file."
        => "check the address, and the version";
    INSECURE_TRANSPORT = "insecure-transport":
        "A request would have gone over plain HTTP to another machine, so it was not sent."
        => "use HTTPS, or pass `--plain-http HOST[:PORT]` if you trust the network";
    DOWNLOAD_DAMAGED = "download-damaged":
        "A download is incomplete, or does not have the expected digest."
        => "try again; if it persists, tell the publisher";
    WRONG_PLUGIN = "wrong-plugin":
        "A source returned a plugin whose name differs from the installed one, or whose version differs from its tag."
        => "tell the publisher";
    SOURCE_CHANGED = "source-changed":
        "A plugin of this name is in use, and does not come from this source."
        => "if its publisher has moved, or you mean to change vendors, pass `--replace`";
    ALREADY_PUBLISHED = "already-published":
        "The registry already has a different file under this version, and operators may have pinned it."
        => "raise `version` in the manifest";
    NOT_CONFIRMED = "not-confirmed":
        "The installation was not confirmed, so nothing was installed."
        => "answer `y` at a terminal, or pass `--yes`";
}
