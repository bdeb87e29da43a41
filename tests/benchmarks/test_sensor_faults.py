import numpy as np

from fedsense_benchmarks.sensor_faults.columns import Column, Source
from fedsense_benchmarks.sensor_faults.trials import figures, run_trials


def test_plain_faults_in_made_up_pressure_are_all_counted(tmp_path):
    (tmp_path / "sites").mkdir()
    hours = np.arange(24 * 30)
    for site in (0, 1):
        values = 1000 + 9 * site + 5 * np.sin(hours / 7)
        rows = map("{},{:.2f}".format, np.datetime64("2025-01-01T00:00") + 60 * hours, values)
        (tmp_path / "sites" / f"{site}.csv").write_text("\n".join(["time,p", *rows]))
    source = Source("sites", (Column("pressure", "hPa", "p"),))
    found = figures([*run_trials(tmp_path, [source], draws=1, seed=0)])
    assert found["untouched"] == {"files": 6, "warned_of_a_stuck_sensor": 0, "warned_of_more": 0}
    shares = {"warned": 1, "named": 1, "mended": 1, "dates_within_a_day": 1}
    assert found["Pa for hPa"] == {"files": 14} | shares
    # A gap that has ended is not warned of.
    assert found["silent"]["named"] == 10 / 14
