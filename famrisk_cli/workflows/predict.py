"""`famrisk predict`: each kind of model has a workflow of its own."""

from importlib import import_module

from famrisk_cli.formats.documents import read_document
from famrisk_cli.options.predict import PredictOptions
from famrisk_cli.workflows.run import Run

WORKFLOWS = {"prs_fh": "predict_risk", "polygenic_score": "predict_score", "fblmm": "predict_fblmm"}


def predict(options: PredictOptions, run: Run) -> None:
    document = read_document(options.model, *WORKFLOWS)
    name = WORKFLOWS[document["kind"]]
    # Imported only now: each kind needs other libraries.
    getattr(import_module(f"famrisk_cli.workflows.{name}"), name)(options, run, document)
