use prompt_host::Code;

#[test]
fn each_constant_keeps_its_code() {
    for (constant, code) in CODES {
        assert_eq!(constant.as_str(), *code);
    }
}

const CODES: &[(Code, &str)] = &[
    (Code::PASSED_OVER, "passed-over"),
    (Code::UNKNOWN_CLIENT, "unknown-client"),
    (Code::MARKER_QUOTED, "marker-quoted"),
    (Code::UNKNOWN_VARIANT, "unknown-variant"),
    (Code::SIDE_CALL, "side-call"),
    (Code::NOT_CAPTURED, "not-captured"),
    (Code::UNKNOWN_CONVERSATION, "unknown-conversation"),
    (Code::WEBSOCKET_UNSUPPORTED, "websocket-unsupported"),
    (Code::UNDECODABLE_BODY, "undecodable-body"),
    (Code::NO_CA_CERTIFICATES, "no-ca-certificates"),
    (Code::STATE_UNUSABLE, "state-unusable"),
    (Code::VARIANT_VERSION_MISSING, "variant-version-missing"),
    (Code::SYSTEM_MESSAGE_UNFIT, "system-message-unfit"),
    (Code::TOOL_REFUSED, "tool-refused"),
    (Code::TOOLS_NEED_RESPONSES, "tools-need-responses"),
    (Code::REGISTRY_FAILED, "registry-failed"),
    (Code::REGISTRY_DENIED, "registry-denied"),
    (Code::NOT_PUBLISHED, "not-published"),
    (Code::INSECURE_TRANSPORT, "insecure-transport"),
    (Code::DOWNLOAD_DAMAGED, "download-damaged"),
    (Code::WRONG_PLUGIN, "wrong-plugin"),
    (Code::SOURCE_CHANGED, "source-changed"),
    (Code::ALREADY_PUBLISHED, "already-published"),
    (Code::NOT_CONFIRMED, "not-confirmed"),
    (Code::INVALID_PLAN, "invalid-plan"),
    (Code::COMMAND_MISSING, "command-missing"),
    (Code::RUN_FOLDER_TAKEN, "run-folder-taken"),
    (Code::RUN_UNREADABLE, "run-unreadable"),
    (Code::PLAN_CHANGED, "plan-changed"),
    (Code::RUN_PROMPT_KEPT, "run-prompt-kept"),
    (Code::STAGE_FAILED, "stage-failed"),
    (Code::CLEANUP_FAILED, "cleanup-failed"),
    (Code::RUN_INTERRUPTED, "run-interrupted"),
    (Code::PLUGIN_COMPILING, "plugin-compiling"),
    (Code::RESTART_NEEDED, "restart-needed"),
    (Code::SHUTTING_DOWN, "shutting-down"),
    (Code::SPELLING_NOT_COVERED, "spelling-not-covered"),
    (Code::INVALID_TEMPLATE, "invalid-template"),
    (Code::TEMPLATE_OFF, "template-off"),
    (Code::HIDDEN_TEXT, "hidden-text"),
    (Code::OPENCLAW_AMBIGUOUS, "openclaw-ambiguous"),
    (Code::OPENCLAW_UNREAD, "openclaw-unread"),
];
