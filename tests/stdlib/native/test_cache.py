"""When generated code is compiled, how it is kept, and who compiles Python's functions."""

import os

import numpy as np
import pytest

from bmodel.stdlib.native import assistants, compiled, generated, store
from bmodel.stdlib.native.generated import Generated
from bmodel.stdlib.native.llvm import assemble
from bmodel.stdlib.native.tasks import Task, Words
from bmodel.stdlib.routines import vectors


def returning(number):
    text = f"define double @kernel(ptr %memory, ptr %job, i64 %k) {{ ret double {number}.0 }}"
    return Task(Generated(text), Words(np.zeros(1, dtype=np.int64)))


def result_of(task):
    return task(np.zeros(1))


@pytest.fixture
def batches(monkeypatch, tmp_path):
    """The number of modules in each batch that LLVM gets, from an empty cache."""
    sizes = []

    def counted(*texts):
        sizes.append(len(texts))
        return assemble(*texts)

    result_of(returning(0))  # leaves nothing waiting
    monkeypatch.setenv("BMODEL_CACHE", str(tmp_path))
    monkeypatch.setattr(generated, "assemble", counted)
    return sizes


def test_modules_wait_until_one_runs_and_are_compiled_together(batches):
    tasks = [returning(number) for number in range(3)]
    assert not batches
    assert result_of(tasks[1]) == 1
    tasks.append(returning(3))
    assert list(map(result_of, tasks)) == [0, 1, 2, 3]
    assert batches == [3, 1]


def test_a_full_batch_is_not_compiled_for_a_later_module(batches, monkeypatch):
    monkeypatch.setattr(generated, "FULL_BATCH", 100)
    tasks = [returning(number) for number in range(3)]
    assert result_of(tasks[2]) == 2
    assert batches == [1]


def test_stored_code_is_used_unless_it_is_damaged(batches, tmp_path):
    assert [result_of(returning(5)) for _ in range(2)] == [5, 5]
    assert batches == [1]
    (path,) = (tmp_path / "models").rglob("*.*")
    path.write_bytes(path.read_bytes()[:-1])
    assert [result_of(returning(5)) for _ in range(2)] == [5, 5]
    assert batches == [1, 1]


def test_code_runs_where_the_cache_cannot_be_written(batches, tmp_path):
    (tmp_path / "models").touch()
    assert result_of(returning(7)) == 7


def test_the_code_that_was_used_longest_ago_makes_room(batches, monkeypatch, tmp_path):
    monkeypatch.setattr(store, "SHELVES", 1)
    for number in (1, 2, 3):
        result_of(returning(number))
        for path in tmp_path.rglob("*.bin"):
            os.utime(path, (0, path.stat().st_mtime - 60))
    room = sum(path.stat().st_size for path in tmp_path.rglob("*.bin"))
    monkeypatch.setattr(store, "MODEL_BYTES", room + 100)
    for number in (1, 4, 1, 3, 4):
        result_of(returning(number))
    assert len(batches) == 4
    assert len(list(tmp_path.rglob("*.bin"))) == 3
    result_of(returning(2))
    assert len(batches) == 5


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The assistants that are started, however little there is to do, for an empty cache."""
    processes = []
    start = assistants._start

    def recorded(names):
        processes.append(start(names))
        return processes[-1]

    monkeypatch.setenv("BMODEL_CACHE", str(tmp_path))
    monkeypatch.setattr(assistants, "WORTH_AN_ASSISTANT", 1)
    monkeypatch.setattr(assistants, "_start", recorded)
    return processes


def test_an_assistant_leaves_code_where_this_process_looks(started):
    with assistants.compiling_on(8), assistants.assisted([result_of, vectors.sort]):
        (assistant,) = started
        assert assistant.wait() == 0
    assert store.read_checked(compiled._path_of(vectors.sort))


def test_assistants_need_spare_cores_and_end_with_the_work(started):
    functions = [result_of, vectors.sort]
    with assistants.compiling_on(1), assistants.assisted(functions):
        assert not started
    with (
        pytest.raises(KeyboardInterrupt),
        assistants.compiling_on(2),
        assistants.assisted(functions),
    ):
        raise KeyboardInterrupt
    assert started[0].returncode not in (0, None)
