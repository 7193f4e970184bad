"""The Kedro hooks of every run in a workspace, by the ``kedro`` or the ``beatnull`` command."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog, DatasetError
from kedro.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from beatnull.datasets.inputs import Input
from beatnull.datasets.results import Result
from beatnull.errors import InputError, convert_to_input_error, translate_errors
from beatnull.execution import publishing
from beatnull.execution.cache import compute_fingerprint, get_code_version
from beatnull.execution.interrupts import InterruptGuard, raise_if_interrupted
from beatnull.execution.lineage import Lineage, Sources
from beatnull.execution.provenance import get_versions
from beatnull.pipeline_registry import register_pipelines
from beatnull.reporting.provisional import PROGRESS_NOTES, publish_provisional_report
from beatnull.reporting.records import RECORDED, collect_settings, describe_run
from beatnull.reporting.terminal import show_results
from beatnull.tracking.recorder import Recorder


class RunHooks:
    """Locks the workspace, rejects stale datasets, and publishes and records the results."""

    def __init__(self, recorder: Recorder | None = None) -> None:
        self._started_recorder, self._exit_stack = recorder, ExitStack()
        self._provisional_names = set[str]()

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        """Lock the workspace, and check that no stale dataset is read and no input overwritten."""
        with suppress(KeyboardInterrupt):  # Kedro calls no hook when a run is interrupted
            self._exit_stack.close()
        self._provisional_names = set()
        self._workspace = workspace = Path(run_params["project_path"])
        names = run_params["pipeline_names"] or ["__default__"]
        full_pipeline = Pipeline(register_pipelines()[name] for name in names)
        with translate_errors(), ExitStack() as stack:
            stack.enter_context(InterruptGuard())
            stack.enter_context(publishing.lock_workspace(workspace))
            stack.enter_context(threadpool_limits(1))  # or a ThreadRunner would round otherwise
            results = _get_result_datasets(pipeline.all_outputs(), catalog)
            for result in results.values():
                publishing.check_replaceable(result.path, result.output_directory)
            self._output_directories = {result.output_directory for result in results.values()}
            for directory in self._output_directories:
                publishing.remove_staging_directory(directory)
                stack.callback(publishing.remove_staging_directory, directory)
            if {"provisional_verdicts", "verdicts"} <= pipeline.all_outputs():
                self._provisional_names = set(PROGRESS_NOTES)
            self._lineage = Lineage(workspace)
            self._fingerprints = _compute_fingerprints(full_pipeline, catalog, self._lineage)
            self._output_sources = _collect_sources(
                full_pipeline, pipeline.all_outputs(), self._fingerprints
            )
            reused = pipeline.inputs() & full_pipeline.all_outputs()
            if missing := [name for name in reused if not catalog.exists(name)]:
                self._lineage.update_sources({}, removed=missing)
            if run_params.get("only_missing_outputs"):
                reused |= set(filter(catalog.exists, self._output_sources))
            self._lineage.check_reusable(reused, self._fingerprints)
            # Results are replaced only at the end, but other datasets as soon as they are made.
            outdated = {
                name
                for name in self._output_sources
                if self._lineage.sources.get(name) != self._output_sources[name]
            }
            self._lineage.update_sources({}, removed=outdated - results.keys())
            if self._output_directories:
                self._recorder = stack.enter_context(self._started_recorder or Recorder(workspace))
            self._exit_stack = stack.pop_all()

    @hook_impl
    def before_node_run(self) -> None:
        """Stop if a library has discarded a `KeyboardInterrupt`."""
        raise_if_interrupted()

    @hook_impl
    def after_node_run(self, catalog: DataCatalog, outputs: dict[str, Any]) -> None:
        """Publish the verdicts of a study as soon as they are known."""
        for name in self._provisional_names & outputs.keys():
            for directory in self._output_directories:
                publish_provisional_report(name, outputs[name], catalog.load("panels"), directory)

    @hook_impl
    def on_pipeline_error(self, error: Exception) -> None:
        """Discard the staged results, and convert ``error`` to an `InputError` if possible."""
        self._exit_stack.close()
        if input_error := convert_to_input_error(error):
            raise input_error from None
        if isinstance(error, DatasetError):  # from another process, it has lost its cause
            raise InputError(" ".join(str(error).splitlines())) from None

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        """Publish the results, show the findings and log to MLflow."""
        with self._exit_stack, translate_errors():
            others = self._lineage.sources.keys() - self._output_sources.keys()
            valid = {
                name
                for name in others
                if not self._lineage.find_changed_sources(name, self._fingerprints)
            }
            shown = RECORDED & (valid | self._output_sources.keys())
            results = {name: catalog.load(name) for name in shown if catalog.exists(name)}
            run = describe_run(collect_settings(catalog.load("parameters")), results)
            metadata = {"versions": get_versions(), "parameters": run.study.parameters}
            raise_if_interrupted()
            kept = [
                result.path
                for result in _get_result_datasets(
                    {*valid, *self._output_sources}, catalog
                ).values()
            ]
            files = [
                file
                for directory in self._output_directories
                for file in publishing.publish_results(directory, metadata, kept)
            ]
            for directory in self._output_directories:
                publishing.remove_provisional_files(directory)
            self._lineage.update_sources(self._output_sources)
            show_results(results, files, self._workspace)
            if files:
                self._recorder.record_run(run, files, catalog.load("parameters")["tracking_uri"])


def _get_result_datasets(names: Iterable[str], catalog: DataCatalog) -> dict[str, Result]:
    datasets: dict[str, object] = {name: catalog.get(name) for name in names}
    return {name: dataset for name, dataset in datasets.items() if isinstance(dataset, Result)}


def _compute_fingerprints(
    full_pipeline: Pipeline, catalog: DataCatalog, lineage: Lineage
) -> Sources:
    """Return the current fingerprint of every source that a stored dataset may depend on."""
    fingerprints = {"beatnull": get_code_version()}
    fingerprints |= {
        f"maker of {name}": node.name for node in full_pipeline.nodes for name in node.outputs
    }
    for name in full_pipeline.inputs().union(*lineage.sources.values()) - {
        "params:workers",
        *fingerprints,
    }:
        if name.startswith("params:"):
            fingerprints[name] = compute_fingerprint(catalog.load(name)) if name in catalog else ""
        elif name in catalog:
            dataset = catalog.get(name)
            fingerprints[name] = compute_fingerprint(
                dataset.get_state() if isinstance(dataset, Input) else dataset
            )
    return fingerprints


def _collect_sources(
    full_pipeline: Pipeline, outputs: set[str], fingerprints: Sources
) -> dict[str, Sources]:
    sources = {
        name: {name: fingerprints[name]} for name in full_pipeline.inputs() & fingerprints.keys()
    }
    for node in full_pipeline.nodes:
        inherited = {
            key: digest for name in node.inputs for key, digest in sources.get(name, {}).items()
        }
        for name in node.outputs:
            sources[name] = inherited | {
                key: fingerprints[key] for key in ("beatnull", f"maker of {name}")
            }
    return {name: sources[name] for name in outputs}
