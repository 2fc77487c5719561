"""Usage: adelie_path.py PREFIX TABLE THREADS WEIGHTS

Fits adelie's LASSO path of 50 penalties down to 0.05 to the table's y, on standardised variants.
Writes the last weights per copy of the first allele, and prints the seconds of the fit alone.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import adelie
import numpy as np

prefix, table, threads = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
people = [line.split()[1] for line in Path(f"{prefix}.fam").read_text().splitlines()]
with table.open() as file:
    values = {row["IID"]: float(row["y"]) for row in csv.DictReader(file, delimiter="\t")}
outcome = np.array([values[person] for person in people])

by_byte = np.array([2, -9, 1, 0], np.int8)[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]
packed = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(-1, -(-len(people) // 4))
calls = np.asfortranarray(by_byte[packed].reshape(len(packed), -1)[:, : len(people)].T)

with tempfile.NamedTemporaryFile(suffix=".snpdat") as converted:
    handler = adelie.io.snp_unphased(converted.name)
    handler.write(calls, n_threads=threads)
    del calls, packed
    handler.read()
    started = time.perf_counter()
    variants = adelie.matrix.snp_unphased(handler, n_threads=threads)
    weights, centres = np.full(len(people), 1 / len(people)), np.array(handler.impute)
    squares = np.empty(len(centres))
    variants.sq_mul(weights, squares)
    scales = np.sqrt(squares - centres**2)
    fit = adelie.grpnet(
        adelie.matrix.standardize(variants, centres, scales, n_threads=threads),
        adelie.glm.gaussian(outcome),
        min_ratio=0.05,
        lmda_path_size=50,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    print("Seconds of fitting:", time.perf_counter() - started)
np.savetxt(sys.argv[4], fit.betas[-1].toarray()[0] / scales)
