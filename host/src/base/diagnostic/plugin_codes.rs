super::code::codes! {
    NOT_A_PLUGIN = "not-a-plugin":
        "The file is not a WebAssembly component with a manifest. The message says what it is."
        => "make a plugin with `host build`";
    INVALID_MANIFEST = "invalid-manifest":
        "The manifest has a mistake."
        => "correct the key that the message names";
    HOST_VERSION = "host-version":
        "The manifest's `host` requirement excludes this version of the host."
        => "upgrade the host, or use a release of the plugin that supports this one";
    PLUGIN_SHADOWED = "plugin-shadowed":
        "Another plugin of the same name is used in this one's place."
        => "remove the file if no variant needs it, or pin one with `host lock NAME@VERSION`";
    DUPLICATE_PLUGIN = "duplicate-plugin":
        "Two files have the same name and version but different bytes, so neither is used."
        => "remove one of them, or give the newer one a higher version";
    INVALID_SETTING = "invalid-setting":
        "A plugin was given a setting or a value that it does not accept."
        => "`host inspect FILE` lists the plugin's settings";
    CONTRACT_MISMATCH = "contract-mismatch":
        "The component's exports or imports do not match `plugin.wit`."
        => "rebuild it against an unedited plugin.wit; `host new` writes one";
    FORBIDDEN_IMPORT = "forbidden-import":
        "The component imports something other than the log and WASI."
        => "a plugin is a pure function: remove the dependency that needs this import";
    COMPILE_LIMIT = "compile-limit":
        "The code is too large or too complex to compile safely."
        => "split the largest functions, or raise the limit under `[limits]` if you trust the plugin";
    VARIANT_VERSION_MISSING = "variant-version-missing":
        "No file has the version of a plugin that a variant asks for, so that variant lacks the plugin."
        => "put that version's file in a plugin directory, or change `versions` under `[variants]`";
    INVALID_WASM = "invalid-wasm":
        "The code is malformed, or uses a WebAssembly feature that the sandbox disables."
        => "rebuild it without threads, relaxed SIMD, 64-bit memory, GC, exceptions or async";
    FUEL_LIMIT = "fuel-limit":
        "A call used up its fuel."
        => "look for a loop that does not end; `fuel` under `[limits]` sets the limit";
    MEMORY_LIMIT = "memory-limit":
        "A call asked for more memory, tables or instances than the limit allows."
        => "use less memory; `memory-bytes` under `[limits]` sets the limit";
    STACK_LIMIT = "stack-limit":
        "A call overflowed the stack."
        => "look for recursion that does not end";
    TIME_LIMIT = "time-limit":
        "A call used up its processor time before its fuel ran out."
        => "do less work in a call; `call-millis` under `[limits]` sets the limit";
    TEXT_LIMIT = "text-limit":
        "A call returned more text than the limit allows."
        => "return less text; `text-bytes` under `[limits]` sets the limit";
    FORBIDDEN_CALL = "forbidden-call":
        "A call used a socket, HTTP or another WASI function that the sandbox does not provide."
        => "a plugin has no network and no files: compile its text into it";
    PLUGIN_TRAPPED = "plugin-trapped":
        "A call crashed. The message quotes the plugin's log."
        => "`host validate FILE` shows the whole log";
    PLUGIN_ERROR = "plugin-error":
        "A call returned an error of its own."
        => "check the plugin's settings, or tell its vendor";
    UNKNOWN_SECTION = "unknown-section":
        "A plugin overrides a section that does not exist or cannot be overridden."
        => "use `interaction_style`, `tool_call_style` or `execution_bias`";
    GIVEN_TWICE = "given-twice":
        "A plugin returns the same section or hint twice."
        => "return each section and each hint once";
    INVALID_HINT = "invalid-hint":
        "A request hint has a blank key, or a key or value of more than one line."
        => "a hint is a short key and a short value, such as `verbosity` = `low`";
    INVALID_TOOL_SCHEMA = "invalid-tool-schema":
        "A plugin's schema for a tool is not a JSON object, or loses or adds something."
        => "keep each property, `required` and description, and add no property or value; docs/requests.md has the rules";
    TOOL_EDITS_LIMIT = "tool-edits-limit":
        "A plugin's calls for the tools of one request cost too much together, so none of its edits is made."
        => "do less for each tool; the limits are multiples of `fuel`, `text-bytes` and `call-millis` under `[limits]`";
    SCHEMA_CONFLICT = "schema-conflict":
        "Two plugins rewrite the schema of one tool, and only one of them can."
        => "add `deny = [\"tool_edits\"]` under the losing plugin's table, or disable it";
    HIDDEN_CHARACTER = "hidden-character":
        "Plugin text contains a control, invisible or direction-changing character."
        => "remove it: a reviewer must be able to see all that the model reads";
    TEMPLATE_TOKEN = "template-token":
        "Plugin text contains a chat-template token, which could start a new role."
        => "remove the token, or describe it in words";
    BOUNDARY_MARKER = "boundary-marker":
        "Plugin text contains a cache-boundary marker."
        => "remove it, and return text for below the boundary as the dynamic suffix";
    RESERVED_HEADING = "reserved-heading":
        "Plugin text contains the heading of a section that it may not write there."
        => "rename the heading, or give the text as that section's override if it has one, which in Markdown is a heading such as `# tool_call_style`";
    UNCLOSED_FENCE = "unclosed-fence":
        "Plugin text opens a code fence and never closes it, which would turn the sections after it into code."
        => "close the fence";
}
