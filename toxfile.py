"""Lets tox's environments see the packages beside tox, so that PyTorch is installed only once."""

import sys
import sysconfig

from tox.plugin import impl


@impl
def tox_on_install(tox_env, of_type):
    # Only once the tools are in: pip would not give an environment its own `pytest` command if it
    # saw one in .venv. A .pth file comes last on the path, so the wheel under test still wins.
    if of_type == "package" and tox_env.base_python.version_info[:2] == sys.version_info[:2]:
        shared = tox_env.env_site_package_dir() / "shared.pth"
        shared.write_text(sysconfig.get_path("purelib"), encoding="utf-8")
