"""Log a final model with its metadata and code, so that it loads without beatnull installed."""

import os
import re
import shutil
import tempfile
import time
from importlib.metadata import requires
from itertools import filterfalse
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient, pyfunc
from mlflow.entities import Metric
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from beatnull.data.dataset import EXPRESSION
from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.prediction.conformal import DEFAULT_LEVEL
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.predicting import list_output_types
from beatnull.tracking import beatnull_loader as loader
from beatnull.tracking.model import COVARIATE_PREFIX
from beatnull.tracking.recorder import STORE, escape_markdown

_TRAINING_REQUIREMENTS = re.compile(
    r"kedro|igraph|plotly|matplotlib|statsmodels|mlflow|sqlalchemy|omegaconf|jinja2|.*extra =="
)
_FORBIDDEN_IN_NAME = re.compile(r"""[/:.%"']""")
_MAX_NAME_LENGTH = 200
_DESCRIPTION = """\
Predicts {name} from {gene_count:,} genes. In samples that it had not seen, its {metric} is \
{performance:.2f}.

Give it a row per sample: a column `sample`, and a column for every gene that you measured.{further}

```python
import mlflow
import pandas as pd

mlflow.set_tracking_uri({uri!r}){hint}
model = mlflow.pyfunc.load_model("models:/{model_id}")
predictions = model.predict(pd.read_csv("new_samples.csv"))
```

It returns the table of `beatnull predict`, and takes that command's `level`, `times` and \
`harmonise` as `params`. To serve it, set `MLFLOW_TRACKING_URI` to the address above:

```
mlflow models serve -m models:/{model_id} --port 5001
curl http://127.0.0.1:5001/invocations -H "Content-Type: text/csv" --data-binary @new_samples.csv
```
"""


def log_model(
    client: MlflowClient,
    experiment: str,
    run_id: str,
    file: Path,
    name: str,
    server: str | None = None,
) -> str:
    """Log a saved model with its description, signature, an example and its code.

    ``run_id`` and ``name`` are those of its outcome's run. Returns the id of the logged model.
    """
    model = ModelArtifact.read(file)
    parameters = {key: getattr(model, key) for key in ("panel", "drug", "unit", "verdict")}
    model_id = client.create_logged_model(
        experiment, _FORBIDDEN_IN_NAME.sub("_", name)[:_MAX_NAME_LENGTH], run_id, params=parameters
    ).model_id
    description = _describe_model(model, model_id, name, server)
    client.set_logged_model_tags(model_id, {"mlflow.note.content": description})
    values = {"performance": model.performance, "gain": model.gain}
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        [
            Metric(key, value, now, 0, model_id=model_id)
            for key, value in values.items()
            if value is not None
        ],
    )
    # MLflow would copy the working directory's pyproject.toml and uv.lock, tokens included.
    os.environ.update(MLFLOW_UV_AUTO_DETECT="false", MLFLOW_LOG_UV_FILES="false")
    means = {
        gene if key == EXPRESSION else f"{key}:{gene}": [mean]
        for key, block in (*model.blocks.items(), (EXPRESSION, model.reference.genes))
        for gene, mean in zip(block.features, block.means, strict=True)
    }
    example = pd.DataFrame({"sample": ["example"]} | means)
    with tempfile.TemporaryDirectory() as directory:
        ignore = shutil.ignore_patterns("__pycache__", "shipped", "pipelines", "reporting")
        bundle = Path(directory, loader.BUNDLE_DIRECTORY)
        shutil.copytree(Path(__file__).parents[1], bundle / "beatnull", ignore=ignore)
        pyfunc.save_model(
            f"{directory}/model",
            loader_module=Path(loader.__file__).stem,
            data_path=str(file),
            code_paths=[loader.__file__, str(bundle)],
            signature=_build_signature(model),
            input_example=example,
            pip_requirements=list(
                filterfalse(_TRAINING_REQUIREMENTS.match, requires("beatnull") or ())
            ),
        )
        client.log_model_artifacts(model_id, f"{directory}/model")
    client.finalize_logged_model(model_id, "READY")
    return model_id


def _describe_model(model: ModelArtifact, model_id: str, name: str, server: str | None) -> str:
    blocks = [f"{block}:FEATURE" for block in list(model.blocks)[1:]]
    covariates = [f"{COVARIATE_PREFIX}:{encoder.name}" for encoder in model.covariates]
    further = f" Name the columns of the other blocks {', '.join(blocks)}." * bool(blocks)
    further += f" To use the covariates too, add {', '.join(covariates)}." * bool(covariates)
    return _DESCRIPTION.format(
        name=escape_markdown(name),
        gene_count=sum(len(block.features) for block in model.blocks.values()),
        metric=METRIC_NAMES[model.outcome_type.metric],
        performance=model.performance,
        further=escape_markdown(further),
        uri=re.sub(r"//[^/]*@", "//", server) if server else f"sqlite:///{STORE}",
        hint="" if server else "  # run this in the folder that holds that file",
        model_id=model_id,
    )


def _build_signature(model: ModelArtifact) -> ModelSignature:
    """Return a signature without inputs.

    MLflow fails on repeated column names and drops the columns that an input schema lacks, such as
    ``AXL.1``. A model needs those, and counts are normalised by the total of all columns.
    """
    types = list_output_types(model).items()
    outputs = [ColSpec("double" if kind is float else "string", name) for name, kind in types]
    parameters = [
        ParamSpec("level", "double", DEFAULT_LEVEL),
        ParamSpec("harmonise", "boolean", False),
        ParamSpec("times", "double", [], (-1,)),
    ]
    return ModelSignature(None, Schema([*outputs]), ParamSchema(parameters))
