"""Kedro's project settings."""

import os
import sys
import warnings

import kedro_viz
from kedro_viz.integrations import pypi
from packaging.version import Version

from beatnull.config_loader import ConfigLoader
from beatnull.errors import configure_output_encoding
from beatnull.hooks import RunHooks

configure_output_encoding()
warnings.filterwarnings("ignore", message=".*--pipeline.*deprecated")
# The server of kedro-viz is a new process, which warns before it reads this file.
os.environ.setdefault("PYTHONWARNINGS", "ignore:ORJSONResponse is deprecated")

# kedro-viz has no setting against asking PyPI for updates. Its server may have imported the
# function before it reads this file.
for _module in (pypi, sys.modules.get("kedro_viz.api.rest.responses.version", pypi)):
    vars(_module)["get_latest_version"] = lambda: Version(kedro_viz.__version__)

HOOKS = (RunHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
CONFIG_LOADER_CLASS = ConfigLoader
