"""The demo, and the wheel in a new environment outside the checkout.

They share a file so that they never run at once: every demo tries the same two ports first.
"""

import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.rig.daemon import NBMILTER
from tests.rig.mail import ham
from tests.rig.server import accepts, wait_for
from tests.rig.site import read_maildir, send

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def nbmilter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = (sys.executable, "-m", "pip", "--python", folder / "venv/bin/python")
    call(*pip, "install", "--only-binary", ":all:", "--no-compile", wheel)  # so it needs no compiler
    return folder / "venv/bin/nbmilter"


def test_the_wheel_learns_filters_over_smtp_and_serves_its_pages(nbmilter, tmp_path):
    with subprocess.Popen([nbmilter, "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while not (url := re.search(r"http://[\d.]+:(\d+)/", printed)):
                line = demo.stdout.readline()
                assert line, printed
                printed += line
            assert "delivered" in printed
            assert "tagged" in printed or "held" in printed
            wait_for(lambda: accepts(int(url[1])), "the web pages")
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = browser.open(url[0]).read().decode()
            style = re.search(r'href="/([^"]+\.css[^"]*)"', page)[1]
            assert browser.open(url[0] + style).read()
        finally:
            demo.terminate()


def test_the_wheel_holds_what_init_writes(nbmilter, tmp_path):
    config = tmp_path / "etc" / "config.yaml"
    call(nbmilter, "--config", config, "--data-dir", tmp_path, "init", "--placement", "spamd", cwd=tmp_path)
    unit = config.with_name("nbmilter.service").read_text().splitlines()
    assert f"ExecStart={nbmilter} --config {config} serve" in unit
    assert f"ExecReload={nbmilter} --config {config} serve --check" in unit
    assert f"ReadWritePaths={tmp_path}" in unit


def test_the_command_knows_its_version_and_completes(nbmilter):
    assert re.fullmatch(r"nbmilter \d+\.\d+\.\d+\n", call(nbmilter, "--version"))
    asking = {"_NBMILTER_COMPLETE": "bash_complete", "COMP_WORDS": "nbmilter quar", "COMP_CWORD": "1"}
    assert call(nbmilter, env=asking) == "plain,quarantine\n"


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
            delivered = [raw for raw in read_maildir(tmp_path / "Maildir") if b"X-Nbmilter-Digest" not in raw]
            assert len(delivered) == sum(outcome != "held" for _, outcome in outcomes)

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
