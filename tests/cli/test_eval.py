import json
import mailbox
import stat

import numpy as np
import pytest
from click.testing import CliRunner

from nbmilter.cli import cli
from nbmilter.config.model import MODEL_NAMES
from nbmilter.engine import Engine
from tests.rig.mail import ham, lessons, spam

MAIL = lessons(70)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    lines = []
    for number, (raw, is_spam) in enumerate(MAIL):
        label = "spam" if is_spam else "ham"
        (folder / label).mkdir(exist_ok=True)
        (folder / f"{label}/mail {number}.eml").write_bytes(raw)
        lines.append(f"{label} {label}/mail {number}.eml\n")
    (folder / "index").write_text("".join(lines))
    (folder / "short").write_text("".join(lines[:12]))
    return folder


@pytest.fixture
def run(tmp_path):
    def run(*arguments, settings=""):
        (tmp_path / "config.yaml").write_text(f"data_dir: {tmp_path / 'site'}\n{settings}")
        command = ["--config", tmp_path / "config.yaml", "eval", *arguments]
        return CliRunner().invoke(cli, list(map(str, command)), catch_exceptions=False)

    return run


@pytest.fixture
def scores(run, tmp_path):
    def scores(*arguments):
        assert run(*arguments, "--scores", tmp_path / "scores").exit_code == 0
        return [
            (label, float(score))
            for label, score in map(str.split, (tmp_path / "scores").read_text().splitlines())
        ]

    return scores


def engine_scores(labels, delay=0):
    found = []
    with Engine.scratch() as engine:
        for number, (raw, is_spam) in enumerate(MAIL[: len(labels)]):
            found.append(("spam" if is_spam else "ham", engine.check(raw).score))
            if number >= delay and labels[number - delay] is not None:
                engine.learn(MAIL[number - delay][0], spam=labels[number - delay])
    return found


TRUTH = [is_spam for _, is_spam in MAIL[:12]]


@pytest.mark.parametrize("delay", [0, 3])
def test_each_message_gets_the_engines_score_from_before_its_lesson(scores, corpus, delay):
    assert scores(corpus / "short", "--delay", delay) == engine_scores(TRUTH, delay)


def test_wrong_labels_are_taught_but_the_true_ones_are_measured(scores, corpus):
    taught = (np.array(TRUTH) ^ (np.random.default_rng(1).random(12) < 0.3)).tolist()
    assert taught != TRUTH
    assert scores(corpus / "short", "--wrong-labels", "30%") == engine_scores(taught)


def test_without_feedback_nothing_is_learnt(scores, corpus):
    assert scores(corpus / "short", "--feedback", "0") == engine_scores([None] * 12)


def test_nothing_counts_as_tagged_before_there_are_enough_lessons(run, corpus, tmp_path):
    result = json.loads(run(corpus / "index", "--json").stdout)
    tagged = result["thresholds"]["tag"]["confusion"]
    assert [tagged[key] for key in ("ham_passed", "ham_lost", "spam_missed", "spam_caught")] == [
        70,
        0,
        49,
        21,
    ]
    assert result["second_half"]["one_minus_roca"] == 0
    assert not (tmp_path / "site").exists()


def test_the_sites_model_and_threshold_apply_but_not_its_block_list(run, corpus):
    settings = "model: bernoulli\nthreshold: 0.6\nblock: [partner.example]"
    result = json.loads(run(corpus / "index", "--json", settings=settings).stdout)
    assert (result["model"], result["thresholds"]["tag"]["probability"]) == ("bernoulli", 0.6)
    assert result["thresholds"]["tag"]["confusion"]["ham_lost"] == 0


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_every_model_and_both_linear_baselines_learn(run, corpus, model):
    result = json.loads(run(corpus / "index", "--model", model, "--baselines", "--json").stdout)
    misranked = {one["name"]: one["one_minus_roca"] for one in result["baselines"]}
    assert misranked.pop("majority class") == 0.5
    assert list(misranked) == [model, "logistic regression", "linear SVC"]
    assert max(*misranked.values(), result["second_half"]["one_minus_roca"]) < 0.1


def test_without_scikit_learn_the_other_baseline_still_runs(run, corpus, monkeypatch):
    monkeypatch.setattr("nbmilter.evaluate.baselines.find_spec", lambda name: None)
    result = run(corpus / "short", "--baselines")
    assert "50.000%" in result.stdout and "linear SVC" not in result.stdout
    assert "need scikit-learn" in result.stderr


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n# my mail\n" + text.replace("\n", "  \n\n  "),
        lambda text: text.replace("ham ham", "HAM\tham").replace("spam spam", "Spam   spam").rstrip(),
    ],
)
def test_an_index_as_people_save_it_reads_the_same(scores, corpus, resave):
    (corpus / "resaved").write_bytes(resave((corpus / "short").read_text()).encode())
    assert scores(corpus / "resaved") == scores(corpus / "short")


def test_an_mbox_and_a_folder_of_the_same_mail_give_the_same_result(scores, corpus, tmp_path):
    box = mailbox.mbox(tmp_path / "junk")
    for raw in [raw for raw, is_spam in reversed(MAIL) if is_spam] * 2:  # copies count once
        box.add(raw)
    box.close()
    from_folders = scores("--ham", corpus / "ham", "--spam", corpus / "spam")
    assert scores("--ham", corpus / "ham", "--spam", tmp_path / "junk") == from_folders
    assert {label for label, _ in from_folders[:20]} == {"ham", "spam"}


def test_a_missing_file_is_reported_and_the_scores_stay_in_step(run, corpus, tmp_path):
    (corpus / "gappy").write_text("spam gone.eml\n" + (corpus / "short").read_text())
    result = run(corpus / "gappy", "--json", "--scores", tmp_path / "scores")
    assert result.exit_code == 1 and "gone.eml: No such file" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("messages", "unreadable")] == [12, 1]
    assert (tmp_path / "scores").read_text().split()[::2] == (corpus / "gappy").read_text().split()[:1] + [
        "ham",
        "spam",
    ] * 6


def test_one_class_alone_is_scored_without_a_ranking(run, corpus, tmp_path):
    (corpus / "one").write_text("ham ham/mail 0.eml")
    result = run(corpus / "one", "--json", "--report", tmp_path / "report.html")
    assert json.loads(result.stdout)["one_minus_roca"] is None
    assert "need both ham and spam" in result.stderr


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (b"", [], "lists no messages"),
        (b"ham a\n\njunk b", [], 'line 3: expected "ham PATH" or "spam PATH", not "junk b"'),
        ("ham a".encode("utf-16"), [], "Save the index as UTF-8"),
        (b"ham a\nspam b", [], "None of the files"),
        (b"ham bad", ["--baselines"], "in both halves"),
        (b"ham bad", ["--scores", "bad"], "is the index"),
        (b"ham bad", ["--report", "no/such.html"], "No such file"),
        (b"ham bad", ["--model", "bayes"], "Choose from weighted"),
        (b"ham bad", ["--model", "bernoulli", "--alpha", "0"], "--alpha must be"),
        (b"ham bad", ["--vocabulary", "5"], "needs --model multinomial"),
        (b"ham bad", ["--feedback", "5"], "like 0.05 or 5%"),
        (b"ham bad", ["--ham", "."], "either an INDEX"),
    ],
)
def test_bad_input_gets_its_cause(run, tmp_path, monkeypatch, content, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad").write_bytes(content)
    result = run("bad", *arguments)
    assert result.exit_code and cause in result.stderr.splitlines()[-1]
    assert (tmp_path / "bad").read_bytes() == content


def test_the_report_stands_alone_fits_a_phone_and_shows_mail_as_text(run, corpus, tmp_path, browser):
    subject = "<img src=missing.png> & more"
    (corpus / "odd.eml").write_bytes(spam(1, subject=subject))
    (corpus / "long.eml").write_bytes(ham(1, subject="long" * 60))
    (corpus / "misfiled").write_text((corpus / "index").read_text() + "ham odd.eml\nspam long.eml\n")
    report = tmp_path / "report.html"
    run(corpus / "misfiled", "--report", report)
    assert stat.S_IMODE(report.stat().st_mode) == 0o600

    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    for name in ("ROC curve", "Learning curve", "Reliability"):
        assert page.get_by_role("img", name=name).is_visible()
    assert subject in page.get_by_role("table", name="Ham that looked").locator("tbody tr").first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
