super::code::codes! {
    INVALID_PLAN = "invalid-plan":
        "The plan of `host run` has an unknown key, a wrong value, or a placeholder with no value."
        => "`host run --schema` describes every key";
    COMMAND_MISSING = "command-missing":
        "The program of a plan's command or hook, or of `host wrap`, is not found, or is not executable."
        => "give the program and each argument as a string of its own, and make a script executable with `chmod +x`";
    RUN_FOLDER_TAKEN = "run-folder-taken":
        "The run's directory is in use, or contains an earlier run."
        => "pass `--resume` to continue it; to start again, remove it or give another `--dir`";
    RUN_UNREADABLE = "run-unreadable":
        "A run's stored state is damaged, or has a later release's format."
        => "resume with the release that began it, or start again with another `--dir`";
    PLAN_CHANGED = "plan-changed":
        "`--resume` was given a plan that differs from the one that the run began with, or an input has changed since a stage passed with it."
        => "undo the change, or start again with another `--dir`";
    RUN_PROMPT_KEPT = "run-prompt-kept":
        "The plugins or the workspace changed before a run was resumed. Its stages keep the stable half that it began with."
        => "to use the new prompt, start again with another `--dir`";
    STAGE_FAILED = "stage-failed":
        "A stage has used up its attempts, or the `on_failure` hook stopped the retries."
        => "the attempt's directory has its logs; `--resume` tries the stage again";
    CLEANUP_FAILED = "cleanup-failed":
        "`after_cleanup` failed, or an attempt's directory could not be removed. The stage's result is not affected."
        => "look in the directory, and release any resources that the attempt still holds";
    RUN_INTERRUPTED = "run-interrupted":
        "A signal stopped the run before every stage had passed."
        => "pass `--resume` to continue";
    NOT_WRAPPED = "not-wrapped":
        "`host wrap` cannot tell where the command would send some requests, or cannot serve them, so it leaves them alone."
        => "if the provider's API is one that the gateway serves, name its base URL with `--upstream URL`";
    FOREIGN_KEY = "foreign-key":
        "Nothing named a base URL for the command of `host wrap`, and a request's key is not known to be the default provider's, so the request is refused."
        => "give `host wrap` the provider's base URL with `--upstream URL`, or set it in the SDK's variable, such as OPENAI_BASE_URL";
    NO_REQUEST = "no-request":
        "The command of `host wrap` ended, and no call to a model had come through the gateway."
        => "remove the command's own base URL and give it as `--upstream URL`; for a script that starts an agent, add `--client NAME`";
}
