"""What to run next, for someone who has a copy."""

from smallobj.augment.settings import Pasting
from smallobj.data.inventory import stamp
from smallobj.files import Stored, command_line, shown
from smallobj.workflows.workspace import Workspace


def _source_arguments(workspace: Workspace, copy: Stored) -> list[str]:
    made = copy.record
    splits = ["--train-split", made["train_split"], "--eval-split", made["eval_split"]]
    splits += ["--group-by", made["group_by"]] if made.get("group_by") else []
    splits += ["--skip-bad"] * made.get("skip_bad", False)
    return [shown(workspace.path_of(made["source"])), *splits]


def _typed(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={own}" for name, own in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _pasting_arguments(copy: Stored, flip: str = "--flip") -> list[str]:
    settings, words = dict(copy.record["settings"]), []
    defaults = Pasting(settings["strategy"]).record
    rules = dict(settings.pop("rules", {}))
    regions = [("region", region) for region in rules.pop("regions", ())]
    for name, value in (*settings.items(), *rules.items(), *regions):
        if value != defaults.get(name):
            words.append(flip if name == "flip" else "--" + name.replace("_", "-"))
            words += [] if value is True else [_typed(value)]
    return words


def oversample_command(workspace: Workspace, copy: Stored, strategy: str | None) -> str:
    """The command that makes a copy like this one, with the given strategy."""
    made, recorded = copy.record, workspace.record()
    words = ["oversample", *(["--strategy", strategy] if strategy else [])]
    words += _pasting_arguments(copy)
    if made["run"]:
        words += ["--run", shown(workspace.path_of(made["run"]["folder"]))]
    same_splits = all(made[key] == recorded[key] for key in ("train_split", "eval_split"))
    if made["source"] != recorded["dataset"] or not same_splits:
        words += _source_arguments(workspace, copy)
    return command_line(*words)


def changed_source_notes(workspace: Workspace, copy: Stored) -> list[str]:
    """A note with the command for a new copy, if the dataset has been edited since this one."""
    source = workspace.path_of(copy.record["source"])
    if not source.is_dir() or stamp(source) == copy.record["source_stamp"]:
        return []
    command = oversample_command(workspace, copy, copy.record["settings"]["strategy"])
    return [
        f"Files in {shown(source)} have changed since the copy {shown(copy.folder)} was made, "
        f"which keeps the old labels and splits. To make a new one, run: {command}"
    ]


def baseline_notes(workspace: Workspace, copy: Stored) -> list[str]:
    """A note on how to learn whether a copy helps."""
    if not workspace.path_of(copy.record["source"]).is_dir():
        return []
    arms = ["--strategies", f"none,{Pasting.stored(copy.record['settings']).name}"]
    words = ["compare", *_source_arguments(workspace, copy), *arms]
    return [
        "One score cannot show whether the copy helps. To find out, run this with the same other "
        f"options: {command_line(*words, *_pasting_arguments(copy, flip='--flip-pastes'))}"
    ]
