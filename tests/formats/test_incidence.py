import numpy as np
import pytest

from famrisk_cli.errors import InputError
from famrisk_cli.formats.incidence import read_rates


def read(folder, rows):
    (folder / "rates.csv").write_text(rows.replace(" ", "\n") + "\n")
    return read_rates(folder / "rates.csv", "incidence")


@pytest.mark.parametrize(
    "rows",
    [
        "age,incidence 50,0.002 40,0.001",
        "age,rate_per_100k 40-49,100 50-59,200",
        "age,incidence_per_100000 40-50,100 50+,200",
        "age_start,age_end,rate 40,49,0.001 50,59,0.002",
        f"age,cumulative_incidence 40,0 50,{-np.expm1(-0.01)} 60,{-np.expm1(-0.03)}",
    ],
)
def test_every_spelling_gives_the_same_rates(tmp_path, rows):
    found = read(tmp_path, rows)
    assert np.allclose(found.rates, np.repeat([0, 0.001, 0.002], [40, 10, 75]))
    assert found.last_age == 60


def test_sexes_and_cohorts(tmp_path):
    rows = "age,sex,birth_year,rate 0,F,1900,0.01 50,F,1900,0.03 0-49,F,1950,0.02 0,M,1900,0"
    found = read(tmp_path, rows)
    sex, born = np.array([2, 2, 2, 1, 0]), np.array([1880, 1960, np.nan, 1960, 1949])
    spared = 1 - found.cumulative(sex, born, np.full(5, 60.5))
    first = np.exp(-0.815)
    expected = [first, np.exp(-1.315), np.exp(-1.065), 1, (1 + first) / 2]
    assert spared == pytest.approx(expected, abs=1e-4)


def test_a_sex_with_no_rows_has_no_rates(tmp_path):
    assert np.isnan(read(tmp_path, "age,sex,rate 0,F,0.01").rates[1]).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("age,incidence 40,0.5 50,120", "line 3.*incidence_per_100000"),
        ("age,incidence 40,0.1 50,NA", "line 3"),
        ("age,incidence 40,0.1 40,0.2", "line 3.*repeated"),
        ("age,incidence 40-44,0.1 50-54,0.2", "line 3.*does not follow"),
        ("age,incidence old,0.1", "line 2.*no age"),
        ("age,cumulative_incidence 40,0.2 50,0.1", "line 3.*cannot fall"),
        ("age,sex,incidence 40,0,0.1 40,1,0.1", "line 2.*2 or F"),
        ("age,cases 40,3", "no column incidence"),
    ],
)
def test_unusable_tables(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, rows)
