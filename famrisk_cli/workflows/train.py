"""`famrisk train`: each method has its own workflow, imported when it is asked for."""

from importlib import import_module

from famrisk_cli.errors import UsageError
from famrisk_cli.options.declare import declared
from famrisk_cli.options.fblmm import FblmmOptions
from famrisk_cli.options.lasso import LassoOptions
from famrisk_cli.options.train import MixtureOptions, TrainOptions
from famrisk_cli.workflows.run import Run

OWN_OPTIONS = {"mixture": MixtureOptions, "lasso": LassoOptions, "fblmm": FblmmOptions}


def _refuse_other_methods_options(options: TrainOptions) -> None:
    for method, group in OWN_OPTIONS.items():
        for field in declared(group):
            if method != options.method and getattr(options, field.name) != field.default:
                raise UsageError(
                    f"{field.flag} belongs to --method {method}, and the method is "
                    f"{options.method}. Leave it out, or give --method {method}."
                )


def train(options: TrainOptions, run: Run) -> None:
    _refuse_other_methods_options(options)
    name = f"train_{options.method}"
    getattr(import_module(f"famrisk_cli.workflows.{name}"), name)(options, run)
