"""Cox models of an event and of what competes with it. Their baselines give absolute risks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.data.arrays import Flags, Floats, take, text
from famrisk_cli.data.outcomes import TimeToEvent
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.documents import interpreting
from famrisk_cli.messages import note
from famrisk_cli.methods.cox.design import CoxDesign, named_inputs
from famrisk_cli.methods.cox.fading import Fading
from famrisk_cli.methods.cox.hazards import AbsoluteRisk, Baseline, Hazard, log_hazard
from famrisk_cli.methods.prs_fh.inputs import OTHER_PARENT, RiskInputs
from famrisk_cli.methods.prs_fh.model import uses_history
from famrisk_cli.methods.prs_fh.terms import PARTS, Scale, Standards
from famrisk_cli.models import schema
from famrisk_cli.models.codec import Codec
from famrisk_cli.models.model import MODEL_ENTRIES, Batch, Estimates, Needs, Request
from famrisk_cli.models.prs_fh.methods import Population
from famrisk_cli.models.prs_fh.model import PEOPLE_AT_ONCE, PrsFhModel
from famrisk_cli.models.prs_fh.scale import check_scales
from famrisk_cli.models.references import REFERENCES
from famrisk_cli.models.schema import NUMBERS, TEXT, by_name, choice, list_of, optional, record
from famrisk_cli.options.fit_fh import COX_METHODS
from famrisk_cli.resources import parallel_map, spans
from famrisk_cli.stats.spline import Spline

# Time is the years since entry, or age from entry on, or age from birth.
CLOCKS = FOLLOW_UP, AGE, BIRTH = ("follow-up", "age", "birth")


@dataclass(frozen=True, eq=False)
class CoxPopulation(Population):
    """Each of `methods` has the `hazards` of the event and of any competing one."""

    design: CoxDesign

    def hazards(self, method: str) -> list[Hazard]:
        """With a coefficient for every term of the design, which is 0 if the method lacks it."""
        found = []
        for stored in self.methods[method]["hazards"]:
            schema.require_known("term", stored["coefficients"], self.design.sources)
            terms = stored["coefficients"]
            placed = np.array(
                [[term == own for own in terms] for term in self.design.sources], float
            )
            placed = placed.reshape(len(self.design.sources), len(terms))
            vectors = ([stored[key][term] for term in terms] for key in ("coefficients", "centre"))
            coefficients, centre = (placed @ np.array(own, float) for own in vectors)
            covariance = placed @ stored["covariance"].reshape(len(terms), len(terms)) @ placed.T
            baseline, fading = stored["baseline"], stored.get("fading")
            found.append(Hazard(coefficients, centre, baseline, covariance, fading))
        if len(found) not in (1, 2) or len({(*own.baseline.edges[[0, -1]],) for own in found}) > 1:
            raise ValueError("a method has one or two hazards, whose baselines span the same years")
        return found


def hazard_entry(hazard: Hazard, design: CoxDesign, used: Flags) -> dict[str, Any]:
    assert hazard.covariance is not None
    terms = [term for term, is_used in zip(design.sources, used, strict=True) if is_used]
    return {
        "coefficients": dict(zip(terms, hazard.coefficients[used], strict=True)),
        "centre": dict(zip(terms, hazard.centre[used], strict=True)),
        "covariance": hazard.covariance[np.ix_(used, used)].ravel(),
        "baseline": hazard.baseline,
        "fading": hazard.fading,
    }


@dataclass(frozen=True, kw_only=True, eq=False)
class CoxModel(PrsFhModel):
    """A risk is within `horizon` years. On the clock `birth` it is by the age `end_age`."""

    groups: Mapping[str, CoxPopulation]
    clock: str
    time_col: str | None = None
    competing_col: str | None = None
    end_age: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.clock == BIRTH) != (self.end_age is not None):
            raise ValueError("the clock birth, and no other, has an end_age")

    def needs(self, request: Request) -> Needs:
        needs = super().needs(request)
        accepts = {*needs.accepts, "horizon", *["outcome"] * bool(request.sources.pheno)}
        accepts |= set() if self.clock == FOLLOW_UP else {"age", "lifetime_age"}
        return replace(needs, accepts=accepts - {"incidence"})

    def _known_cases(self, cohort: Cohort) -> Flags:
        """Cases in --pheno or --pedigree, but not those of a follow-up that is yet to come."""
        sources = replace(cohort.sources, pheno=cohort.sources.pheno or cohort.sources.pedigree)
        people = sources.read_pheno() if sources.pheno else None
        if people is None or not (sources.outcomes or people.table.find(self.outcome)):
            return np.zeros(len(cohort), bool)
        beside = {"time": self.time_col, "competing": self.competing_col}
        held = {role: name for role, name in beside.items() if name and people.table.find(name)}
        cohort = replace(cohort, sources=replace(sources, beside=held))
        outcome = cohort.outcomes(sources.outcomes or [self.outcome])[0]
        if isinstance(outcome, TimeToEvent) and self.clock != BIRTH:
            return (outcome.values == 1) & (outcome.time == 0)
        return outcome.values == 1

    def _ages(self, request: Request, cohort: Cohort, inputs: RiskInputs) -> Floats:
        age = inputs.column(self.age_term) if self.clock == FOLLOW_UP else cohort.age()
        if age is None and self.clock == AGE:
            raise InputError(
                f"{request.file} needs each person's age, and no table of --covar, --pheno or --fh "
                "has a column age. Add one, or name it with --age-col."
            )
        return np.full(len(cohort), np.nan) if age is None else age

    def _windows(
        self, request: Request, age: Floats, last: int
    ) -> dict[str, tuple[Floats, Floats]]:
        """Where on the clock each column of risks starts and ends."""
        zero = np.zeros(len(age))
        start = zero if self.clock == FOLLOW_UP else age
        windows = {"absolute_risk": (start, start + request.horizon)}
        if self.clock != FOLLOW_UP:
            windows["lifetime_risk"] = start, zero + (request.lifetime_age or self.end_age or last)
        return windows | ({"risk": (zero, zero + self.end_age)} if self.end_age else {})

    def _contributions(
        self, design: CoxDesign, inputs: RiskInputs, terms: Floats
    ) -> dict[str, Floats]:
        """Of the log hazard. Each is 0 for an average person."""
        parts = dict.fromkeys(design.means, "history") | dict.fromkeys(inputs.score_names, "prs")
        parts |= dict.fromkeys(self.covariate_terms, "covariates")
        of_terms = np.array([parts[name] for name in design.sources.values()], str)
        return {part: terms @ (of_terms == part) for part in PARTS}

    def _columns(
        self,
        request: Request,
        method: str,
        population: CoxPopulation,
        inputs: RiskInputs,
        age: Floats,
        rows: slice,
    ) -> dict[str, Floats]:
        inputs, age = inputs.take(rows), age[rows]
        design, entry = population.design, population.methods[method]
        with interpreting(request.file):
            hazards = population.hazards(method)
        named = named_inputs(inputs, population.standards)
        matrix, own = design.matrix(named, len(inputs)), hazards[0].coefficients
        linear = [
            each.linear(matrix) + design.averaging(named, each.coefficients) for each in hazards
        ]
        first, last = hazards[0].baseline.edges[[0, -1]]
        found = {"too_young": 1.0 * (age < first)}
        for name, (start, end) in self._windows(request, age, last).items():
            risks = AbsoluteRisk(hazards, np.column_stack(linear), start, end)
            found[name] = risks.risk
            if request.interval:
                z = -NormalDist().inv_cdf((1 - request.interval) / 2)
                found[f"{name}_low"], found[f"{name}_high"] = risks.interval(matrix, z)
        ranked = design.ageless(matrix, own)
        found["percentile"] = entry["quantiles"].percentiles(ranked)
        if peers := entry.get("peers"):
            sex = inputs.column(self.sex_term)
            found["percentile"] = peers.percentiles(age, sex, lambda _: ranked, found["percentile"])
        if request.contributions:
            found |= self._contributions(design, inputs, matrix * own)
            total = log_hazard(found.get("risk", found["absolute_risk"]))
            found["baseline"] = total - matrix @ own
        return found

    def _describe(self, request: Request, method: str) -> None:
        hazards = [own.methods[method]["hazards"] for own in self.groups.values()]
        first, last = (max(own[0]["baseline"].edges[end] for own in hazards) for end in (0, -1))
        asked = request.horizon if self.clock == FOLLOW_UP else request.lifetime_age or last
        if asked > last:
            flag = "--horizon" if self.clock == FOLLOW_UP else "--lifetime-age"
            raise UsageError(f"The fit of {request.file} ends at {last} years. Lower {flag}.")
        ages = f" The model covers ages {first} to {last}." * (self.clock != FOLLOW_UP)
        competing = "allow for" if len(hazards[0]) > 1 else "assume that there are no"
        note(
            f"Risks are for the next {request.horizon} years, and {competing} competing "
            f"events.{ages}"
        )
        if self.end_age:
            note(f"The column risk is from birth to age {self.end_age}.")

    def predict(self, request: Request, needs: Needs, batch: Batch) -> list[Estimates]:
        cohort, method, people = batch.cohort, str(needs.method), len(batch.cohort)
        self._describe(request, method)
        reports = self._family(cohort, method)[0]
        reports = reports if uses_history(method) else replace(reports, affected={})
        scores, terms = list(needs.scores), self.covariate_terms
        inputs = RiskInputs(scores, batch.scores, terms, batch.covariates, reports, *self._roles)
        members, other_sex = self._members(request, cohort), self._of_the_other_sex(cohort)
        age, group = self._ages(request, cohort, inputs), np.full(people, len(members))
        columns: dict[str, Floats] = {}
        for code, (name, rows) in enumerate(members.items()):
            population, own = (
                self.groups[name],
                inputs if len(rows) == people else inputs.take(rows),
            )
            check_scales(request, population, own, batch, rows)
            group[rows], pieces = code, spans(len(rows), PEOPLE_AT_ONCE)
            work = partial(self._columns, request, method, population, own, age[rows])
            for span, found in zip(pieces, parallel_map(work, pieces), strict=True):
                for key, values in found.items():
                    if key not in columns:
                        columns[key] = np.full(people, np.nan)
                    columns[key][rows[span]] = values
        withheld = {
            "other_sex": other_sex,
            "unknown_group": group == len(members),
            "no_score": np.isnan(batch.scores.sum(axis=1)),
        }
        no_future = withheld | {
            "known_case": self._known_cases(cohort),
            "no_age": np.isnan(age) & (self.clock != FOLLOW_UP or self.age_term is not None),
            "before_start_age": columns.pop("too_young") == 1,
        }
        none = np.any([*no_future.values()], axis=0)
        names = [key for key in columns if key.startswith(("absolute_risk", "lifetime_risk"))]
        future = {key: np.where(none, np.nan, columns[key]) for key in names}
        no_future["past_end_age"] = np.isnan(future["absolute_risk"])
        main = "risk" if self.end_age else "absolute_risk"
        withheld = withheld if self.end_age else dict(no_future)
        no_future["past_end_age"] = np.isnan(np.sum([*future.values()], axis=0))
        if self.end_age and np.isnan(age).all():
            future, no_future = {}, {}
        return [
            Estimates(
                self.outcome,
                binary=True,
                value=columns[main],
                percentile=columns["percentile"],
                horizon=self.end_age or request.horizon,
                low=columns.get(f"{main}_low"),
                high=columns.get(f"{main}_high"),
                contributions={part: columns[part] for part in PARTS if part in columns},
                details={"group": take(text([*members, None]), group)} if self.by else {},
                withheld=withheld,
                future=future,
                no_future=no_future,
            )
        ]


def _population(scores: Mapping[str, Scale], **entries: Any) -> CoxPopulation:
    schema.require_known("method", entries["methods"], COX_METHODS)
    if list(entries["design"].means) != list(entries["design"].sds):
        raise ValueError("a design needs a mean and an SD of each input")
    limits = {name: (low, high) for name, (low, high) in entries["limits"].items()}
    return CoxPopulation(Standards(scores, {}), limits, entries["methods"], entries["design"])


_YEARS = schema.number(1, 125, int)
_BASELINE = record(
    Baseline,
    edges=schema.array(1, int),
    events=schema.VECTOR,
    cumulative=schema.VECTOR,
    shape=schema.number(0.1, 20),
)
_FADING = record(Fading, point=schema.VECTOR, pivot=schema.NUMBER, covariance=schema.VECTOR)
_HAZARD = record(
    dict,
    coefficients=NUMBERS,
    centre=NUMBERS,
    covariance=schema.VECTOR,
    baseline=_BASELINE,
    fading=optional(_FADING),
)
_SPLINE = record(Spline, low=schema.NUMBER, high=schema.NUMBER, curves=schema.number(1, 50, int))
_POPULATION = record(
    _population,
    **dict.fromkeys(("people", "cases"), schema.AS_IT_IS),
    scores=by_name(record(Scale, mean=schema.NUMBER, sd=schema.number(1 / schema.LARGEST))),
    limits=by_name(list_of(schema.NUMBER)),
    design=record(
        CoxDesign,
        means=NUMBERS,
        sds=NUMBERS,
        flags=by_name(TEXT),
        age=optional(TEXT),
        spline=optional(_SPLINE),
        by_age=schema.NAMES,
    ),
    methods=by_name(
        record(
            dict, hazards=list_of(_HAZARD), quantiles=schema.QUANTILES, peers=optional(schema.PEERS)
        )
    ),
)
CODEC = Codec(
    record(
        CoxModel,
        outcome=TEXT,
        clock=choice(*CLOCKS),
        horizon=_YEARS,
        end_age=optional(_YEARS),
        relatives=schema.NAMES,
        only_sex=optional(choice(*OTHER_PARENT)),
        **dict.fromkeys(
            ("time_col", "competing_col", "by", "age_term", "sex_term"), optional(TEXT)
        ),
        **MODEL_ENTRIES,
        groups=by_name(_POPULATION),
        references=optional(REFERENCES),
    )
)
