from pathlib import Path

import pytest

from nbmilter.config import Settings, load
from nbmilter.errors import SettingsError

TEXT = (
    "# Café\nthreshold: 0.95\n\nmodel: bernoulli\nallow:\nusers:\n  ann@example.test:\n    quarantine: yes\n"
)


def read(tmp_path, content):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_settings_load_however_they_were_saved(tmp_path, encoding, line_end):
    settings = read(tmp_path, TEXT.replace("\n", line_end).encode(encoding))
    assert (settings.threshold, settings.model.name, settings.allow) == (0.95, "bernoulli", ())
    assert settings.users["ann@example.test"].quarantine is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\ntreshold: 0.9", 'line 3: "treshold" is not a setting. Did you mean "threshold"?'),
        (
            "users:\n  a@b.test: {}\n  c@b.test:\n    blok: [x]",
            'line 4: "blok" is not a setting. Did you mean "block"?',
        ),
        (
            "listen:\n- placement: milter\n  adress: x",
            'line 3: "adress" is not a setting. Did you mean "address"?',
        ),
        ("listen:\n- placement: miltr\n  address: x", "Choose from: "),
        ("threshold: 90", "line 1: threshold: Expected a number < 1"),
        ("domains:\n  a.test: {refuse_threshold: 15}", "Give a probability, such as 0.95."),
        ("threshold: 0,9", "line 1: threshold: Expected a number, got text."),
        ("keep:\n  lesson_days: 0", "line 2: lesson_days: Expected a number >= 1"),
        ("block: ['*@x.example']", "Expected an address or a domain"),
        ("model: best", "Choose from: "),
        ("threshold: 0.9\nthreshold: 0.8", 'line 2: "threshold" is set twice'),
        ("keep:\n\tlesson_days: 3", "Indent with spaces."),
        ("data_dir: 2027-13-01", "Put it in quotes."),
        ("- a\n- b", "Expected a group of settings, got a list"),
        (b"# caf\xe9\n", "Save it as UTF-8"),
    ],
)
def test_a_mistake_gets_one_line_that_says_where_and_what(tmp_path, text, message):
    with pytest.raises(SettingsError) as raised:
        read(tmp_path, text)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_user_who_may_not_read_the_file_is_told_who_may(tmp_path, monkeypatch):
    def refuse(path):  # file modes do not stop root, who may be running the tests
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", refuse)
    with pytest.raises(SettingsError, match=r"Permission denied\. Run the command as root"):
        load(tmp_path / "config.yaml")


def test_a_syntax_error_never_quotes_the_line(tmp_path):
    with pytest.raises(SettingsError) as raised:
        read(tmp_path, 'database: "postgresql://u:hunter2@db/x\n')
    assert "hunter2" not in str(raised.value)


def test_an_empty_file_gives_the_defaults(tmp_path):
    assert read(tmp_path, "# nothing yet\n") == Settings()


def test_a_relative_data_directory_lies_beside_the_file(tmp_path):
    assert read(tmp_path, "data_dir: data").data_dir == str(tmp_path / "data")


def test_the_example_loads_and_states_the_defaults():
    example = load(Path(__file__).parents[2] / "config" / "config.example.yaml")
    assert example.listen
    assert (example.threshold, example.keep, example.model) == (0.9, Settings().keep, Settings().model)
