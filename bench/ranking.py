"""How often `schedules` ranks a schedule apart from itself: python bench/ranking.py [RUNS]

libgomp runs `auto` as `static`, so each table of the default experiment holds such a pair. Fewer
false gaps must not come from seeing no gaps, so the ranks that each table has are counted too.
"""

import logging
import statistics
import sys

import objblas


def main() -> None:
    logging.disable()
    tables: list[list[objblas.Row]] = []
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 16):
        objblas.rank_schedules(each=tables.append)
    ranks = [{row.schedule: row.place for row in rows} for rows in tables]
    apart = sum(places["static"] != places["auto"] for places in ranks)
    print(f"static and auto were ranked apart in {apart} of {len(tables)} tables")
    for kernel, threads in dict.fromkeys((rows[0].kernel, rows[0].threads) for rows in tables):
        own = [
            p
            for p, rows in zip(ranks, tables)
            if (rows[0].kernel, rows[0].threads) == (kernel, threads)
        ]
        count = statistics.median(len(set(places.values())) for places in own)
        behind = sum(places["static"] > 1 for places in own)
        print(f"{kernel}, {threads}T: {count:g} ranks; static is behind in {behind} of {len(own)}")


if __name__ == "__main__":
    main()
