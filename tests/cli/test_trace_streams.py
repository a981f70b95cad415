import csv
import io
import subprocess
import sys

from nbmilter.engine import Engine
from nbmilter.store.selection import Selection
from nbmilter.store.verdicts import BLOCK_ROWS
from tests.rig.daemon import NBMILTER
from tests.rig.records import hold, logged
from tests.rig.site import ANN


def test_rows_are_printed_before_the_rest_are_read(tmp_path):
    with Engine.open(tmp_path) as engine:
        engine.store.verdicts.add([logged(number, at=1e9 + number) for number in range(3 * BLOCK_ROWS)])
        command = [sys.executable, NBMILTER, "--data-dir", tmp_path, "trace", ANN, "--csv"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            header = process.stdout.readline()
            [held_id] = hold(engine.store.quarantine, message=logged(0).message)  # while the pipe is full
            rows = list(csv.DictReader(io.StringIO(header + process.stdout.read())))
    assert [row["queue_id"] for row in rows] == [f"4Q{number}" for number in reversed(range(3 * BLOCK_ROWS))]
    assert rows[-1]["held_id"] == held_id


def test_verdicts_that_are_packed_during_a_search_come_once(tmp_path):
    with Engine.open(tmp_path) as engine:
        engine.store.verdicts.add([logged(number) for number in range(5)])
        found = engine.store.verdicts.each(ANN, Selection())
        next(found)
        engine.store.verdicts.add([logged(number) for number in range(5, BLOCK_ROWS + 5)])
        assert len(list(found)) == 4
