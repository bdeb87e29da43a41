"""Writes four made-up controller logs into logs/, to try the task with."""

import math
import random
from datetime import datetime, timedelta
from pathlib import Path

folder = Path(__file__).with_name("logs")
folder.mkdir(exist_ok=True)
for house in range(4):
    noise = random.Random(house)
    with (folder / f"house-{house}.log").open("w") as log:
        for hour in range(500):
            time = datetime(2025, 3, 1) + timedelta(hours=hour)
            sun = math.sin((hour - 9) * math.pi / 12)
            temp, humidity = noise.gauss(16 + house + 7 * sun, 0.3), noise.gauss(70 - 15 * sun, 2)
            print(f"{time:%Y-%m-%dT%H:%M} temp={temp:.1f} humidity={humidity:.0f}", file=log)
