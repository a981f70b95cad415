import re
import subprocess

from tests.rig.daemon import NBMILTER
from tests.rig.mail import ham
from tests.rig.server import accepts
from tests.rig.site import read_maildir, send


def test_demo_filters_unseen_mail_and_serves_until_it_is_stopped(tmp_path):
    with subprocess.Popen(
        [NBMILTER, "demo", "--directory", tmp_path], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            shown = ""
            for line in demo.stdout:
                shown += line
                if "Ctrl-C" in line:
                    break
            outcomes = re.findall(r"(?m)^(ham|spam) +\w+ +[\d.]+ +(\w+)", shown)
            assert [outcome for sent, outcome in outcomes if sent == "ham"] == ["delivered"] * 8
            assert sum(sent == "spam" and outcome != "delivered" for sent, outcome in outcomes) >= 6
            assert len(read_maildir(tmp_path / "Maildir")) == sum(
                outcome != "held" for _, outcome in outcomes
            )

            port = int(re.search(r"Still taking mail on 127.0.0.1:(\d+)", shown)[1])
            send(port, ham(1, sender="friend@example.org"), client="127.0.0.1")
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert not accepts(port)


def test_demo_runs_again_in_the_same_directory(tmp_path):
    command = [NBMILTER, "demo", "--directory", tmp_path, "--once"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    rows = [re.findall(r"(?m)^(?:ham|spam) .*", done.stdout) for done in (first, second)]
    assert len(rows[0]) == 16
    assert rows[0] == rows[1]
