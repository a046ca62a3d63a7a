"""Lets tox's environments see the packages beside tox, so that PyTorch is installed only once."""

import sys
import sysconfig

from tox.plugin import impl
from tox.tox_env.python.runner import PythonRun


@impl
def tox_on_install(tox_env):
    # A .pth file comes after an environment's own packages, so the wheel under test still wins.
    if (
        isinstance(tox_env, PythonRun)
        and tox_env.base_python.version_info[:2] == sys.version_info[:2]
    ):
        shared = tox_env.env_site_package_dir() / "shared.pth"
        shared.write_text(sysconfig.get_path("purelib"), encoding="utf-8")
