"""Jobs as another process gets them."""

import ctypes
import pickle
from typing import NamedTuple

import numpy as np
import pytest

from bmodel.stdlib.native import abi
from bmodel.stdlib.native.abi import IntPointer, Table, unpack
from bmodel.stdlib.native.compiled import Compiled, task
from bmodel.stdlib.native.tasks import Task, Words, pack_job, task_table
from bmodel.stdlib.routine import Cells
from bmodel.stdlib.routines import vectors


class Job(NamedTuple):
    number: int
    integers: IntPointer
    doubles: Table


def sent(value):
    return pickle.loads(pickle.dumps(value))


def test_pointers_move_and_numbers_that_equal_them_do_not():
    integers = Words(np.zeros(2, dtype=np.int64))
    integers.array[:] = [5, integers.address]
    job = sent(pack_job(Job, number=integers.address, integers=integers, doubles=[0.5]))
    integers.array[0] = 6  # a pointer that had not moved would see this
    fields = unpack(Job, None, job.array)
    assert fields.number == integers.address
    assert fields.integers[:2] == [5, integers.address]
    assert fields.doubles[0] == 0.5


def test_a_table_of_tasks_runs_after_it_was_sent():
    rest = dict.fromkeys(["input_adjoints", "output_adjoints", "structure", "key"], 0)
    sort = task(vectors.sort, Cells, inputs=0, outputs=3, size=3, **rest)
    table = sent(task_table([(sort, 7), (sort, 8)]))
    sort.job.array[:] = 0
    memory = np.append([3.0, 1.0, 2.0], np.zeros(9))
    abi.invoke(table.array[3:], memory, 0)
    assert memory[3:6].tolist() == [1, 2, 3]
    assert table.array[2::3].tolist() == [7, 8]


def test_a_tagged_pointer_fits_in_a_word():
    tagged = 0xB400_7F12_3456_7891
    job = pack_job(Job, number=0, integers=tagged, doubles=0)
    assert ctypes.c_void_p.from_address(job.address + 8).value == tagged


def exchange(memory, job, k):
    former = abi.swap_stream(memory, job[0])
    return float(former & 0xFFFF)


@pytest.mark.parametrize("tagged", [0xB400_7F12_3456_7891, 0x7FF0_7F12_3456_7891])  # one is a NaN
def test_the_stream_cell_keeps_all_bits_of_a_tagged_pointer(tagged, monkeypatch):
    swap = Task(Compiled(exchange), Words(np.array([abi.as_word(tagged + 1)])))
    assert swap.address  # compiled before the self-test can meet the false generator
    monkeypatch.setattr(abi, "generator_address", lambda rng: abi.as_word(tagged))
    memory = np.zeros(1)
    memory[abi.STREAM] = abi.stream_address(None)
    assert memory.view(np.uint64)[0] == tagged
    assert swap(memory) == 0x7891
    assert memory.view(np.uint64)[0] == tagged + 1
