"""D4RL and Minari ids, resolved through those libraries' own cache folders."""

import os
import re
from pathlib import Path

from calib.core.errors import InputError
from calib.core.files import staged

D4RL_URL = "http://rail.eecs.berkeley.edu/datasets/offline_rl"
_D4RL_ID = re.compile(
    r"(hopper|halfcheetah|walker2d|ant)-"
    r"(random|medium|expert|medium-expert|medium-replay|full-replay|random-expert)-v([012])"
)
_MINARI_ID = re.compile(r"(\w[\w-]*/)*\w[\w-]*-v\d+")


def resolve_id(name: str) -> Path | None:
    """The local copy of a dataset id, downloaded if need be. None if `name` is no id."""
    if remote := d4rl_remote_path(name):
        return _fetch_d4rl(name, remote)
    if _MINARI_ID.fullmatch(name):
        root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
        if (root / name).is_dir():
            return root / name
        if "/" in name:  # every hosted id has a namespace
            _download_minari(name, root / name)
            return root / name
    return None


def d4rl_remote_path(name: str) -> str | None:
    match = _D4RL_ID.fullmatch(name.lower())
    if not match:
        return None
    body, level, version = match[1], match[2].replace("-", "_"), match[3]
    if version != "0":
        return f"gym_mujoco_v{version}/{body}_{level}-v{version}.hdf5"
    if level == "medium_replay":
        body, level = body.removesuffix("2d"), "mixed"
    return f"gym_mujoco/{body}_{level}.hdf5"


def _fetch_d4rl(name: str, remote: str) -> Path:
    cache = Path(os.environ.get("D4RL_DATASET_DIR", "~/.d4rl/datasets")).expanduser()
    path = cache / Path(remote).name
    if not path.is_file():
        import pooch

        url = f"{os.environ.get('CALIB_D4RL_URL', D4RL_URL).rstrip('/')}/{remote}"
        try:
            with staged(path) as draft:
                pooch.HTTPDownloader(progressbar=True)(url, str(draft), None)
        except OSError as error:
            raise InputError(
                f"Could not download {name} from {url} ({error}). Check the id and the "
                f"connection, or save the file as {path}."
            ) from error
    return path


def _download_minari(name: str, folder: Path) -> None:
    import huggingface_hub

    remote = os.environ.get("MINARI_REMOTE", "hf://farama-minari")
    remedy = f"Check the id and the connection, or run `minari download {name}`."
    if not remote.startswith("hf://"):
        raise InputError(f"MINARI_REMOTE is {remote}, and only hf:// is supported. {remedy}")
    repository, _, inner = name.partition("/")
    try:
        with staged(folder) as draft:
            snapshot = draft.with_name("snapshot")
            huggingface_hub.snapshot_download(
                f"{remote.removeprefix('hf://')}/{repository}",
                repo_type="dataset",
                allow_patterns=f"{inner}/*",
                local_dir=snapshot,
            )
            if not (snapshot / inner).is_dir():
                raise FileNotFoundError(f"{remote} has no such dataset")
            (snapshot / inner).rename(draft)
    except Exception as error:  # the hub's HTTP client has exception types of its own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is not a local file, and downloading it from Minari failed ({cause}). {remedy}"
        ) from error
