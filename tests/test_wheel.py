"""What users install: the wheel, built from the sdist, in a new environment outside the checkout."""

import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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
            while not (url := re.search(r"http://\S+", printed)):
                line = demo.stdout.readline()
                assert line, printed
                printed += line
            assert "delivered" in printed
            assert "tagged" in printed or "held" in printed
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = browser.open(url[0]).read().decode()
            style = re.search(r'href="/([^"]+\.css[^"]*)"', page)[1]
            assert browser.open(f"{url[0].rstrip('/')}/{style}").read()
        finally:
            demo.terminate()


def test_the_wheel_holds_what_init_writes(nbmilter, tmp_path):
    config = tmp_path / "etc" / "config.yaml"
    call(nbmilter, "--config", config, "--data-dir", tmp_path, "init", "--placement", "spamd", cwd=tmp_path)
    assert f"ExecStart={nbmilter}" in config.with_name("nbmilter.service").read_text()


def test_the_command_knows_its_version_and_completes(nbmilter):
    assert re.fullmatch(r"nbmilter \d+\.\d+\.\d+\n", call(nbmilter, "--version"))
    asking = {"_NBMILTER_COMPLETE": "bash_complete", "COMP_WORDS": "nbmilter quar", "COMP_CWORD": "1"}
    assert call(nbmilter, env=asking) == "plain,quarantine\n"
