"""Options of `famrisk import-fh`."""

from dataclasses import dataclass
from typing import Annotated

from famrisk_cli.options.common import OutcomeOptions, PeopleOptions, RunOptions
from famrisk_cli.options.declare import File, Names, Option
from famrisk_cli.options.pedigree import PedigreeOptions

# UK Biobank's data-coding 1010: our name, then the code and the label.
UKB_DISEASES = {
    "heart-disease": (1, "Heart disease"),
    "stroke": (2, "Stroke"),
    "lung-cancer": (3, "Lung cancer"),
    "bowel-cancer": (4, "Bowel cancer"),
    "breast-cancer": (5, "Breast cancer"),
    "copd": (6, "Chronic bronchitis/emphysema"),
    "hypertension": (8, "High blood pressure"),
    "diabetes": (9, "Diabetes"),
    "dementia": (10, "Alzheimer's disease/dementia"),
    "parkinsons": (11, "Parkinson's disease"),
    "depression": (12, "Severe depression"),
    "prostate-cancer": (13, "Prostate cancer"),
}


@dataclass(frozen=True, kw_only=True)
class ImportFhOptions(PedigreeOptions, OutcomeOptions, PeopleOptions, RunOptions):
    """Make a family history table from a biobank or a pedigree."""

    ukb: Annotated[File | None, Option("UK Biobank export with fields 20107, 20110, 20111.")] = None
    all_of_us: Annotated[File | None, Option("All of Us observation rows.")] = None
    disease: Annotated[
        str | None,
        Option(
            f"For --ukb, its code or one of {', '.join(UKB_DISEASES)}. For --all-of-us, diabetes."
        ),
    ] = None
    visit: Annotated[
        Names, Option("UK Biobank visits to use, from 0, such as 0,2; or 'all'.", "VISITS")
    ] = "0"
    screen_concept: Annotated[
        Names | None, Option("All of Us screening question that covers the disease.", "IDS")
    ] = None
    mother_concept: Annotated[
        Names | None, Option("All of Us answer for an affected mother.", "IDS")
    ] = None
    father_concept: Annotated[
        Names | None, Option("All of Us answer for an affected father.", "IDS")
    ] = None
    sibling_concept: Annotated[
        Names | None, Option("All of Us answer for an affected sibling.", "IDS")
    ] = None
