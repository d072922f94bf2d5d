"""Writes houses.csv, the example that ships with fitline. The houses are made up by this script, not observed."""

from pathlib import Path

import numpy as np

ROWS = 400
PREMIUM = {"centre": 60_000, "north": 0, "riverside": 35_000}

random = np.random.default_rng(7)
area = random.uniform(45, 220, ROWS).round()
bedrooms = np.clip(area / 45 + random.normal(0, 0.8, ROWS), 1, 6).round()
age = random.uniform(0, 90, ROWS).round()
district = random.choice(list(PREMIUM), ROWS)
# Prices fall with age and recover for old houses: a curve that a straight line misses.
price = 150_000 + 1_900 * area + 6_000 * bedrooms - 3_200 * age + 28 * age**2
price += np.array([PREMIUM[each] for each in district]) + random.normal(0, 18_000, ROWS)

lines = ["id,area,bedrooms,age,district,price"]
for row in range(ROWS):
    lines.append(
        f"{row + 1},{area[row]:.0f},{bedrooms[row]:.0f},{age[row]:.0f},{district[row]},{price[row].round(-2):.0f}"
    )
Path(__file__).with_name("houses.csv").write_text("\n".join(lines) + "\n")
