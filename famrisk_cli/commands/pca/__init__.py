"""`famrisk pca`: find components, or with `--loadings` project onto saved ones."""

from pathlib import Path

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.commands.pca.files import (
    component_names,
    labelled_groups,
    write_loadings,
    write_people,
)
from famrisk_cli.commands.pca.projection import project_people
from famrisk_cli.commands.sources import sources_of
from famrisk_cli.errors import ConvergenceError, InputError
from famrisk_cli.formats.genotypes.decoded import for_many_passes
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note, show_table, some, warn
from famrisk_cli.methods.kinship.search import autosomal
from famrisk_cli.methods.pca.extent import Extent, populations_of
from famrisk_cli.methods.pca.selection import (
    Ancestry,
    PcaSettings,
    ancestry_components,
    local_regions,
    plain_components,
)
from famrisk_cli.models.ancestry import AncestryReference
from famrisk_cli.models.codec import store
from famrisk_cli.options.declare import refuse_unused
from famrisk_cli.options.pca import PcaOptions
from famrisk_cli.report.pca import write_fit_report
from famrisk_cli.runtime.run import Run

DEFAULT_COMPONENTS = 10


def _autosomes(matrix: GenotypeMatrix) -> GenotypeMatrix:
    autosomes = autosomal(matrix)
    if not autosomes.shape[1]:
        raise InputError(
            "The genotypes have only X, Y and MT, and pca uses autosomes. Check --chr."
        )
    if left_out := matrix.shape[1] - autosomes.shape[1]:
        note(f"{left_out:,} variants on X, Y or MT are left out.")
    return autosomes


def _fit(options: PcaOptions, run: Run, matrix: GenotypeMatrix, count: int) -> Ancestry:
    maf = PcaSettings.maf * options.auto if options.maf is None else options.maf
    settings = PcaSettings(count, maf, options.tolerance, options.seed)
    if not options.auto:
        # A .bed is read as it lies, and the other formats are decoded anew at each pass.
        return plain_components(matrix, settings, hold=not options.bfile)
    if options.kinship is None:
        return ancestry_components(matrix, None, settings)
    related = Cohort(sources_of(options, run), matrix.samples).related()
    return ancestry_components(matrix, related.among(matrix.samples), settings)


def _write(options: PcaOptions, run: Run, matrix: GenotypeMatrix, ancestry: Ancestry) -> None:
    found, scores, loadings = ancestry.found, ancestry.scores, ancestry.loadings
    names = component_names(scores.shape[1])
    groups = labelled_groups(run, options.populations, options.population_col, matrix.samples)
    extent = Extent.fit(names, scores, ancestry.distance)
    reference = AncestryReference(loadings.signatures(), extent, populations_of(groups, scores))
    store(run.outputs, "extent", "ancestry", reference)
    nearest, _ = write_people(
        run, matrix.samples, scores, ancestry.distance, loadings, reference, len(names)
    )
    write_loadings(run, ancestry)
    figures = {
        "eigenvalue": found.eigenvalues,
        "variance_share": found.eigenvalues / found.total_variance,
        "shrinkage": found.shrinkage,
        "residual": found.residuals,
    }
    run.write_table("eigenvalues", {"component": names, **figures})
    header = ["component", *figures]
    rows = [
        [name, *(f"{value:.4g}" for value in row)]
        for name, *row in zip(names, *figures.values(), strict=True)
    ]
    show_table(header, rows)
    warnings = []
    if local := [names[number] for number in local_regions(found)]:
        advice = "Give its variants to --exclude" if options.auto else "Leave out --no-auto"
        warnings.append(f"{some(local, 10)}: over half of the weight lies in one region. {advice}.")
        warn(warnings[0])
    if options.plots:
        for number, own in enumerate(reference.populations):
            nearest[groups[own.name]] = number
        people, labels = (scores, nearest), [own.name for own in reference.populations]
        write_fit_report(
            run.outputs.path, people, labels, found.eigenvalues, (header, rows), warnings
        )


def pca(options: PcaOptions, run: Run) -> None:
    if options.loadings is not None:
        refuse_unused(options, "maf", "tolerance", "auto", "kinship", when="with --loadings")
        project_people(options, run, open_genotypes(options), Path(options.loadings))
        return
    refuse_unused(options, "ambiguous", "min_overlap", when="without --loadings")
    if not options.auto:
        refuse_unused(options, "kinship", when="with --no-auto")
    count, matrix = options.components or DEFAULT_COMPONENTS, _autosomes(open_genotypes(options))
    if options.populations is not None:
        # Before the fit, which may be long.
        run.people(options.populations).samples.join(matrix.samples)
    ancestry = _fit(options, run, for_many_passes(matrix), count)
    found, worst = ancestry.found, ancestry.found.residuals.max()
    note(f"Stopped after {found.passes} passes, with relative residuals up to {worst:.2g}.")
    if worst > options.tolerance:
        message = f"The components did not reach --tolerance {options.tolerance:g}."
        run.fail_after_writing(ConvergenceError(f"{message} Raise it, or lower --components."))
    if len(found.eigenvalues) < count:
        warn(f"The genotypes have only {len(found.eigenvalues)} components.")
    _write(options, run, matrix, ancestry)
