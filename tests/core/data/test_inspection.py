import json
import shlex

import pytest
from click.testing import CliRunner

from fedsense.data.inspection import inspect, suggest_mapping
from fedsense_cli.main import fedsense
from tests.core.data.reading import hours, task
from tests.public_data import dataset

ROWS = [
    "when;Temp (°C);sky",
    *(f"{t}+01:00;{v};clear" for t, v in zip(hours(4), ("1,5", -999, 3, 6), strict=True)),
]


def test_inspect_reports_what_was_read(save):
    found = inspect(save(ROWS), first_rows=2, points=2)
    assert (found.rows, found.start, found.step_seconds) == (4, "2024-01-30T22:00:00+01:00", 3600)
    assert [(c.type, c.missing, c.mean, c.unit) for c in found.columns] == [
        ("time", 0, None, None),
        ("number", 1, 3.5, "°C"),
        ("text", 0, None, None),
    ]
    assert found.notes == ["Took -999 in Temp (°C) for a missing value"]
    assert [row[1:] for row in found.first_rows] == [[1.5, "clear"], [None, "clear"]]
    assert found.plot.series == {"Temp (°C)": [1.5, 4.5]}


def test_a_doubled_hour_without_a_zone_is_pointed_out(save):
    path = save(["time,power", *(f"2024-10-27 0{hour}:00,1" for hour in (1, 2, 2, 3))])
    assert "doubled on 2024-10-27" in inspect(path).notes[0]


def test_the_command_takes_answers_and_a_task(save):
    toml = 'name = "t"\nkind = "forecast"\n[data]\ntime = "time"\nfeatures = "t"\ntarget = "t"\n'
    arguments = ["--task", str(save(toml, "task.toml")), "--read", "columns.t=Temp", "--json"]
    result = CliRunner().invoke(fedsense, ["data", "inspect", str(save(ROWS)), *arguments])
    found = json.loads(result.stdout)
    assert (found["rows"], found["windows"], found["problems"][0]["kind"]) == (4, 2, "few")


def test_the_command_gives_quantities_dates_and_an_option_to_paste(save):
    toml = 'name = "t"\nkind = "forecast"\n[data]\ntime = "time"\nfeatures = "t"\ntarget = "t"\n'
    lines = (f"{t},{7 if 50 <= at < 98 else at % 5},{at * 3}" for at, t in enumerate(hours(200)))
    path = save(["time,t,Meter reading (kWh)", *lines])
    command = ["data", "inspect", str(path), "--task", str(save(toml, "task.toml"))]
    found = json.loads(CliRunner().invoke(fedsense, [*command, "--json"]).stdout)
    assert [column["quantity"] for column in found["columns"]] == [None, "level", "counter"]
    assert found["problems"][0]["spans"] == [{"start": "2024-02-02", "end": "2024-02-03"}]
    pasted = shlex.split(CliRunner().invoke(fedsense, command).stdout.rpartition(": add ")[2])
    assert pasted == ["--read", "leave_out=2024-02-02/2024-02-03"]
    after = json.loads(CliRunner().invoke(fedsense, [*command, *pasted, "--json"]).stdout)
    assert (after["problems"], after["windows"]) == ([], 150)


def test_suggestions_follow_meaning_and_never_cross_sizes_or_axes(save):
    path = save(["pm1_0_atm,pm2_5_atm,current_temp_f,RH (%),gravity_y", "1,2,3,4,5"])
    data = task("PM2.5", features=["PM2.5", "PM10", "temperature", "humidity", "gravity.x"])
    assert suggest_mapping(inspect(path), data) == {
        "PM2.5": "pm2_5_atm",
        "PM10": None,
        "temperature": "current_temp_f",
        "humidity": "RH (%)",
        "gravity.x": None,
    }


@pytest.mark.parametrize(
    ("pattern", "rows", "start", "step"),
    [
        ("air_quality_italy/*", 9357, "2004-03-10T18:00:00", 3600),
        ("beijing_air/*Dongsi*", 35064, "2013-03-01T00:00:00", 3600),
        ("citylearn_2022/Building_1.*", 8760, None, None),
        ("epf_prices/*_DE_*", 17472, "2016-01-04T00:00:00", 3600),
        ("kelmarsh_wind/turbine_1*", 8760, "2018-01-01T00:00:00", 3600),
        ("motionsense/subject_01*", 17707, None, None),
        ("pvdaq_system50/*DST.parquet", 95232, "2011-04-15T00:00:00-07:00", 900),
        ("sensor_community/sensor_01*", 48728, "2019-03-01T00:00:15", 148),
        ("tetouan_load/*", 52416, "2017-01-01T00:00:00", 600),
    ],
)
def test_public_data_sets_read_as_they_are(pattern, rows, start, step):
    name, files = pattern.split("/")
    found = inspect(next(dataset(name).glob(files)))
    assert (found.rows, found.start, found.step_seconds) == (rows, start, step)
