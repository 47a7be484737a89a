from alnair.gpu_reading import GpuReading, ProcessReading
from alnair.recording.features import FEATURES, kind_name
from alnair.recording.sources.gpu import gpu_features
from tests.harness import ROOT


def gpu(uuid, processes):
    return GpuReading(uuid, "GPU", False, 1000, 90, processes)


def test_the_docs_list_the_features_as_the_code_defines_them():
    rows = (
        f"| `{f.name}` | {f.unit} | {f.source} | {kind_name(f.kind)} | {f.meaning} |\n"
        for f in FEATURES
    )
    table = "|---|\n" + "".join(rows) + "\n"
    assert table in (ROOT / "docs/recording.md").read_text(), f"the table should end:\n{table}"


def test_a_job_gets_its_own_use_of_its_own_gpus():
    gpus = [
        gpu("shared", {1: ProcessReading(100, 30, 3), 9: ProcessReading(900, 60, 6)}),
        gpu("ours", {2: ProcessReading(10, 5, 1)}),
        gpu("theirs", {9: ProcessReading(900, 60, 6)}),
    ]
    assert gpu_features(gpus, {1, 2}, set()) == {
        "gpu_compute_percent": 35,
        "gpu_memory_activity_percent": 4,
        "gpu_memory_used_bytes": 110,
        "gpu_device_compute_percent": 180,
        "gpu_device_memory_used_bytes": 2000,
    }


def test_a_total_with_an_unknown_part_is_unknown():
    processes = {1: ProcessReading(None, 30, 3), 2: ProcessReading(10, 5, 1)}
    features = gpu_features([gpu("a", processes)], {1, 2}, set())
    assert (features["gpu_memory_used_bytes"], features["gpu_compute_percent"]) == (None, 35)


def test_a_job_that_nvml_does_not_list_is_unknown_and_not_idle():
    features = gpu_features([gpu("a", {9: ProcessReading(900, 60, 6)})], {1}, {"a"})
    assert (features["gpu_compute_percent"], features["gpu_device_compute_percent"]) == (None, 90)
