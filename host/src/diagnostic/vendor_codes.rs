super::code::codes! {
    BUILD_FAILED = "build-failed":
        "The manifest's build command failed."
        => "its own output says why";
}
