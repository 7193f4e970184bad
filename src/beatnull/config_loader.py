"""Kedro's configuration loader, with a workspace layered over the shipped configuration."""

import glob
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, override

import yaml
from fsspec.implementations.dirfs import DirFileSystem
from kedro.config import OmegaConfigLoader
from omegaconf.errors import OmegaConfBaseException

from beatnull.config import SHIPPED, validate_parameters
from beatnull.errors import InputError
from beatnull.execution.workers import Workers
from beatnull.migrations import migrate_workspace

_shipped_catalogs: dict[tuple[Path, str, str], dict[str, Any]] = {}


class _LayerFileSystem(DirFileSystem):
    """A directory whose own path is no glob pattern, so that ``run [1]`` is a valid workspace."""

    @override
    def glob(self, path: str, **kwargs: Any) -> list[str]:
        return glob.glob(path, root_dir=self.path, recursive=True)  # noqa: PTH207


class ConfigLoader(OmegaConfigLoader):
    """Reads the shipped ``base`` and ``env``, then the workspace's ``base``, ``local`` and ``env``.

    `OmegaConfigLoader` merges two directories only, so each workspace would need a copy of the
    shipped ones, which no upgrade would reach. A later layer replaces a whole catalog entry, or a
    single parameter.

    Parameters
    ----------
    overrides : mapping, optional
        Parameters of the highest precedence. Unlike ``runtime_params``, they are not interpolated
        and may hold any object.
    """

    def __init__(
        self,
        conf_source: str | Path,
        env: str | None = None,
        runtime_params: dict[str, Any] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        conf, shipped, name = Path(conf_source).resolve(), SHIPPED / "conf", env or "local"
        if not ((conf / name).is_dir() or (shipped / name).is_dir() or name == "local"):
            raise InputError(f"{conf}: there is no environment {name!r}. Check --env.")
        if conf != shipped and conf.is_dir():
            migrate_workspace(conf)
        layers = [shipped / layer for layer in ("base", name) if layer != "local"]
        layers += [conf / "base", conf / "local", conf / name]
        self._layers = list(filter(Path.is_dir, dict.fromkeys(layers)))
        self._workspace, self._overrides = conf.parent, overrides or {}
        super().__init__(
            conf,
            env,
            runtime_params,
            custom_resolvers={"shipped": lambda path: (SHIPPED / path).as_posix()},
            ignore_hidden=False,  # `_LayerFileSystem.glob` skips hidden files
            **kwargs,
        )

    @override
    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters" and key not in self:
            # `validate_parameters` supplies the first layer, which holds the defaults.
            layers = [self._load_layer(directory, key) for directory in self._layers[1:]]
            parameters = validate_parameters(*layers, self.runtime_params, self._overrides)
            cache = self._workspace / parameters.cache
            workers = Workers(n_jobs=parameters.n_jobs, scheduler=parameters.scheduler, cache=cache)
            self[key] = dict(parameters) | {"workers": workers}
        elif key not in self:
            layers = [self._load_layer(directory, key) for directory in self._layers]
            self[key] = {name: entry for layer in layers for name, entry in layer.items()}
        return super().__getitem__(key)

    def _load_layer(self, directory: Path, key: str) -> dict[str, Any]:
        """Read a layer. A shipped catalog is parsed once per process and set of globals."""
        if key != "catalog" or directory.parent == Path(self.conf_source):
            return self._read_layer(directory, key)
        cache_key = directory, repr(self["globals"]), repr(self.runtime_params)
        if cache_key not in _shipped_catalogs:
            _shipped_catalogs[cache_key] = self._read_layer(directory, key)
        return deepcopy(_shipped_catalogs[cache_key])

    def _read_layer(self, directory: Path, key: str) -> dict[str, Any]:
        self._register_globals_resolver()  # resolvers are global, and may be another loader's
        self._register_runtime_params_resolver()
        self._fs, patterns = _LayerFileSystem(directory.as_posix()), self.config_patterns[key]
        try:
            return self.load_and_merge_dir_config(".", patterns, key, set(), key == "credentials")
        except (yaml.YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"{directory}: the {key} configuration is invalid ({reason}). Correct it."
            ) from error
