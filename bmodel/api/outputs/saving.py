"""Writing a fit to a file, in the format that its name asks for, and reading one back."""

from dataclasses import replace

from bmodel.api.asking.lookup import monitored_draws
from bmodel.api.inference.fit_record import FitRecord
from bmodel.files import Series, write_coda, write_csv
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.formats import coda_stem, is_saved_fit, paths_written


def save_fit(
    fit: FitRecord, path: AnyPath, log_likelihood: bool | None, predictive: bool | None
) -> None:
    """Write the whole fit as netCDF, with the groups that are asked for, or its draws as text."""
    paths_written(path, fit.chains)  # this checks the name and the libraries
    if is_saved_fit(path):
        _write_whole_fit(fit, path, log_likelihood, predictive)
    elif (stem := coda_stem(path)) is not None:
        thin = fit.posterior.thin
        first_sweep = fit.posterior.warmup + thin
        write_coda(stem, Series(fit.names, monitored_draws(fit), first_sweep, thin))
    else:
        write_csv(path, fit.names, monitored_draws(fit))


def _write_whole_fit(
    fit: FitRecord, path: AnyPath, log_likelihood: bool | None, predictive: bool | None
) -> None:
    from bmodel.api.outputs.exporting import Export  # a CSV file needs neither
    from bmodel.persistence.netcdf import write_snapshot

    export = Export(fit)
    groups = export.groups(log_likelihood, predictive)
    recipe = fit.model.recipe.for_sharing(fit.model.unused_data)
    write_snapshot(path, replace(export.snapshot, recipe=recipe), groups, export.places)


def read_fit(path: AnyPath) -> FitRecord:
    """Read a fit that was saved as netCDF, and build its model again."""
    from bmodel.persistence.netcdf import read_snapshot

    saved = read_snapshot(path)
    try:
        return FitRecord.restore(saved)
    except (ModelError, LookupError) as error:
        message = f"the model in {path} cannot be rebuilt by this version: {error}"
        hint = f"bmodel {saved.versions['bmodel']} made it."
        raise ModelError(message, hint=hint, code=Code.FILE) from None
