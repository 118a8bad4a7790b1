super::code::codes! {
    INVALID_PLAN = "invalid-plan":
        "The plan of `host run` has an unknown key, a wrong value, or a placeholder with no value."
        => "`host run --schema` describes every key";
    COMMAND_MISSING = "command-missing":
        "The program of a plan's command or hook is not found, or is not executable."
        => "give the program and each argument as a string of its own, and make a script executable with `chmod +x`";
    RUN_FOLDER_TAKEN = "run-folder-taken":
        "The run's folder is in use, or holds an earlier run."
        => "pass `--resume` to go on with it; to start again, remove it or give another `--dir`";
    RUN_UNREADABLE = "run-unreadable":
        "A run's stored state is damaged, or has a later release's format."
        => "resume with the release that began it, or start again with another `--dir`";
    PLAN_CHANGED = "plan-changed":
        "`--resume` was given another plan than the run began with."
        => "undo the change, or start again with another `--dir`";
    RUN_PROMPT_KEPT = "run-prompt-kept":
        "The plugins or the workspace changed before a run was resumed. Its stages keep the stable half that it began with."
        => "to use the new prompt, start again with another `--dir`";
    STAGE_FAILED = "stage-failed":
        "A stage has used up its attempts, or `on_failure` gave it up."
        => "the attempt's folder has its logs; `--resume` tries the stage again";
    CLEANUP_FAILED = "cleanup-failed":
        "`after_cleanup` failed, or an attempt's folder could not be removed. The stage's result stands."
        => "look in the folder, and free what the attempt held";
    RUN_INTERRUPTED = "run-interrupted":
        "A signal stopped the run before every stage had passed."
        => "pass `--resume` to go on";
}
