"""Run a pipeline in a `KedroSession`, without changing the caller's Kedro project or logging."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, override

from omegaconf.basecontainer import BaseContainer
from threadpoolctl import threadpool_limits

from beatnull.config import SHIPPED
from beatnull.config_loader import ConfigLoader
from beatnull.errors import translate_errors
from beatnull.execution.interrupts import InterruptGuard, raise_if_interrupted

# Kedro configures logging when it is first imported, from the file that this variable names.
_LOGGING_VARIABLE = "KEDRO_LOGGING_CONFIG"
_caller_logging = os.environ.get(_LOGGING_VARIABLE)
os.environ[_LOGGING_VARIABLE] = str(SHIPPED / "conf" / "library_logging.yml")
try:
    from kedro.framework import project
    from kedro.framework.hooks import hook_impl
    from kedro.framework.session import KedroSession
    from kedro.io import DataCatalog, MemoryDataset
finally:
    del os.environ[_LOGGING_VARIABLE]
    os.environ.update({_LOGGING_VARIABLE: _caller_logging} if _caller_logging else {})

_PROJECT_LOCK = threading.RLock()


class _Session(KedroSession):
    """A session with a given configuration.

    `KedroSession.create` would obey ``KEDRO_ENV``, run git and import `beatnull.settings`, which
    changes the process for the ``kedro`` command.
    """

    def __init__(self, workspace: Path, config_loader: ConfigLoader) -> None:
        super().__init__("beatnull", "beatnull", workspace)
        self._store.update(session_id=self.session_id, env=config_loader.env)
        self._config_loader = config_loader

    @override
    def _get_config_loader(self) -> ConfigLoader:
        return self._config_loader


class _ProjectScope(ExitStack):
    """Makes beatnull the process's Kedro project until the catalog exists, and adds ``inputs``."""

    catalog: DataCatalog
    inputs: Mapping[str, Any]

    def configure_project(self, *hooks: object) -> None:
        """Replace Kedro's and OmegaConf's global state, which `close` restores."""
        self.enter_context(_PROJECT_LOCK)
        self.callback(setattr, project.settings, "_wrapped", project.settings._wrapped)
        self.callback(vars(project.pipelines).update, vars(project.pipelines).copy())
        self.callback(BaseContainer._resolvers.update, BaseContainer._resolvers.copy())
        # Kedro reads the fields of pydantic parameters in a deprecated way.
        self.enter_context(warnings.catch_warnings(action="ignore", category=DeprecationWarning))
        # pluggy imports no plugin whose name is taken. Those installed serve other projects.
        placeholders = map(ModuleType, entry_points(group="kedro.hooks").names)
        project.settings.configure()
        project.settings.HOOKS = (self, *filter(None, hooks), *placeholders)
        project.pipelines.configure("beatnull.pipeline_registry")

    @hook_impl
    def after_catalog_created(self, catalog: DataCatalog) -> None:
        """Restore the global state, which a session does not read after this hook."""
        self.close()
        raise_if_interrupted()
        self.catalog = catalog
        for name, value in self.inputs.items():
            catalog[name] = MemoryDataset(value, copy_mode="assign")


def run_pipeline(
    name: str,
    workspace: Path,
    *,
    env: str | None = None,
    settings: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    to_outputs: Sequence[str] | None = None,
    namespace: str | None = None,
    hooks: object | None = None,
) -> DataCatalog:
    """Run a pipeline and return its catalog, in which ``inputs`` replace the named datasets."""
    # Small matrix products are slower on several threads, and would round in another way.
    with translate_errors(), InterruptGuard(), threadpool_limits(1), _ProjectScope() as scope:
        scope.inputs = inputs or {}
        scope.configure_project(hooks)
        session = _Session(workspace, ConfigLoader(workspace / "conf", env, overrides=settings))
        namespaces = [namespace] if namespace else None
        session.run(pipeline_names=[name], to_outputs=to_outputs, namespaces=namespaces)
    return scope.catalog
