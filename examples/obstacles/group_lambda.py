# obstacle: small calls
# mended: --mended
import sys

import numpy as np
import pandas as pd


def ranges(table):
    return table.groupby("station")["reading"].agg(lambda own: own.max() - own.min())


def ranges_at_once(table):
    groups = table.groupby("station")["reading"]
    return groups.max() - groups.min()


chance = np.random.default_rng(0)
table = pd.DataFrame({"station": chance.integers(30_000, size=300_000)})
table["reading"] = chance.random(len(table))
print((ranges_at_once if "--mended" in sys.argv else ranges)(table).sum())
