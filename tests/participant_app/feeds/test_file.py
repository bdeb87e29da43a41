import pytest

from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from fedsense_participant.feeds import (
    MqttSettings,
    PushSettings,
    has_rows,
    read_as_it_stands,
    stamp,
)
from fedsense_participant.feeds import file as file_feed
from fedsense_participant.feeds.sensors import SensorConfig
from tests.core.data.reading import hours, read

TIMES = hours(5)
CSV = "time,power,note\n" + "".join(f'{at},1{n}.25,"é, ok"\n' for n, at in enumerate(TIMES))
JSON_LINES = "".join(f'{{"time": "{at}", "power": 1{n}.25}}\n' for n, at in enumerate(TIMES))
ROWS = [(at, 10.25 + n) for n, at in enumerate(TIMES)]


@pytest.mark.parametrize(
    ("text", "encoding"), [(CSV, "utf-8"), (CSV, "utf-16-le"), (JSON_LINES, "utf-8")]
)
def test_a_last_line_cut_at_any_byte_is_left_out(tmp_path, text, encoding):
    path, content = tmp_path / "log.txt", text.encode(encoding)
    last = len(text.splitlines(keepends=True)[-1].encode(encoding))
    for size in range(len(content) - last, len(content) + 1):
        path.write_bytes(content[:size])
        expected = ROWS if size == len(content) else ROWS[:-1]
        assert read(path, growing=True, encoding=encoding) == expected


@pytest.mark.parametrize("begun", ["", "time,po", "time,power,note\n", "time,power,note\n2024-01"])
def test_a_day_that_has_only_begun_changes_nothing(tmp_path, begun):
    (tmp_path / "day1.csv").write_text(CSV, encoding="utf-8")
    (tmp_path / "day2.csv").write_text(begun)
    assert read(tmp_path, growing=True) == ROWS


def test_a_last_line_with_no_line_end_counts_only_in_a_file_at_rest(tmp_path, monkeypatch):
    path = tmp_path / "log.csv"

    def rows():
        return read_as_it_stands(lambda it: read(path, growing=it.growing), path, ReadOptions())

    for whole in (CSV, JSON_LINES):
        path.write_text(whole.rstrip(), encoding="utf-8")
        assert rows() == ROWS
    path.write_text(JSON_LINES[:-5])
    assert rows() == ROWS[:-1]

    path.write_text(JSON_LINES[:-2])
    monkeypatch.setattr(file_feed, "sleep", lambda seconds: path.write_text(JSON_LINES[:-1]))
    assert rows() == ROWS[:-1]


def test_new_rows_and_new_days_are_noticed(tmp_path):
    assert not has_rows(tmp_path)
    for name in ("day1.csv", "day1.csv", "day2.csv"):
        before = stamp(tmp_path)
        with (tmp_path / name).open("a") as file:
            file.write("1,2\n")
        assert stamp(tmp_path) != before
    assert has_rows(tmp_path)

    before = stamp(tmp_path)
    (tmp_path / ".day2.csv.swp").write_text("an editor's")
    assert stamp(tmp_path) == before


def test_settings_survive_json_and_hide_their_secrets():
    push, mqtt = PushSettings(), MqttSettings.from_url("mqtts://me:p%40ss@pi.local/tele/+/#")
    for settings in (push, mqtt):
        assert SensorConfig.parse(SensorConfig(settings=settings).to_bytes()).settings == settings
    assert (mqtt.topic, mqtt.password, mqtt.tls) == ("tele/+/#", "p@ss", True)
    assert push.token not in repr(push)
    assert "p@ss" not in repr(mqtt)


@pytest.mark.parametrize("url", ["http://pi/a", "mqtt://pi", "mqtt://pi/a/#/b", "mqtt://a..b/c"])
def test_a_wrong_mqtt_address_is_refused(url):
    with pytest.raises(BadInputError):
        MqttSettings.from_url(url)
