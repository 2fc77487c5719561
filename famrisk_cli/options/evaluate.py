"""Options of `famrisk evaluate`."""

from dataclasses import dataclass

from famrisk_cli.options.common import OutcomeOptions, PeopleOptions, ReportOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(OutcomeOptions, PeopleOptions, ReportOptions, RunOptions):
    """Measure the accuracy and calibration of scores or risks."""
