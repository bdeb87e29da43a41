from fedsense_benchmarks.system.gpu import measure_devices
from tests.gpu.scenarios import fleet_of


def test_it_weighs_a_tasks_work_and_leaves_light_work_to_the_cpu(tmp_path):
    found = measure_devices(fleet_of("model-mlp", tmp_path), repeats=1)

    # A batch of 64 windows of 8 values, through 64 hidden units to 2 labels.
    assert found["training"]["million_multiply_adds"] == 64 * (8 * 64 + 64 * 2) / 1e6
    assert [job["auto_takes"] for job in found.values()] == ["cpu", "cpu"]
