"""What `init` decides, for set-ups that need no running server."""

import pytest
import yaml

from nbmilter.config import load
from nbmilter.setup.install.settings_text import with_settings
from tests.rig.installation import Installation, append, printed_lines
from tests.rig.site import DOMAIN

PIPE = "spamassassin unix - n n - - pipe user=nobody argv=/usr/bin/spamc -e /usr/sbin/sendmail ${recipient}"


@pytest.fixture
def site():
    with Installation(master=PIPE) as site:
        yield site


def apply_lines(site):
    """Do to Postfix what connect.sh does, and no more."""
    script = (site.folder / "connect.sh").read_text()
    lines = [line for line in script.splitlines() if line.startswith("postconf ")]
    (site.folder / "lines.sh").write_text("\n".join(lines))
    site.script("lines.sh")


@pytest.mark.parametrize(
    ("main", "placement", "found", "guarded"),
    [
        ("smtpd_milters = inet:localhost:11332", "milter", ("rspamd",), True),
        ("smtpd_milters = unix:/spamass/spamass.sock", "content-filter", ("spamassassin",), True),
        ("content_filter = spamassassin", "lmtp", ("spamassassin",), False),
        ("content_filter = smtp-amavis:[127.0.0.1]:10024", "lmtp", ("spamassassin",), False),
        ("content_filter = spamfilter:dummy", "lmtp", ("spamassassin",), False),
        ("content_filter = scan\nsmtpd_milters = inet:localhost:11332", "lmtp", ("rspamd",), False),
        ("smtpd_milters = inet:localhost:12301", "lmtp", (), False),  # a common guide's OpenDKIM
        ("content_filter = spamassassin", "milter", (), False),  # which runs before it
        ("smtpd_milters = inet:localhost:11332", "front", (), False),
        ("smtpd_milters = inet:localhost:8891", "lmtp", (), False),
    ],
)
def test_it_finds_the_filters_that_run_before_us(site, tmp_path, main, placement, found, guarded):
    append(site.postfix.etc / "main.cf", main)
    report = site.init(tmp_path, placement)
    assert load(site.config).earlier_filters == found
    assert ("header_checks" in printed_lines(report, "Postfix, main.cf")) == guarded


@pytest.mark.parametrize(
    ("entry", "placement"),
    [(f"{DOMAIN} lmtp:unix:private/dovecot-lmtp", "milter"), ("slow.example smtp:[relay.example]", "lmtp")],
)
def test_only_a_transport_table_that_leads_to_the_mailboxes_rules_out_lmtp(site, tmp_path, entry, placement):
    table = site.postfix.write("etc/transport", f"{entry}\n")
    append(site.postfix.etc / "main.cf", f"transport_maps = texthash:{table}")
    assert site.run_init(tmp_path, "--dry-run").stdout.startswith(f"Placement: {placement},")
    site.run_init(tmp_path, "--dry-run", "--placement", "lmtp", status=int(placement != "lmtp"))


def test_every_entrance_in_master_cf_gets_the_filter(site, tmp_path):
    append(
        site.postfix.etc / "master.cf",
        "192.0.2.10:smtp inet n - n - - smtpd\n192.0.2.11:25 inet n - n - - smtpd",
    )
    assert site.run_init(tmp_path, "--dry-run", "--placement", "proxy-filter").stdout.count("filter=127") == 2
    site.init(tmp_path, "front")
    assert [each.address for each in load(site.config).listen] == ["192.0.2.10:25", "192.0.2.11:25"]


def test_a_second_init_keeps_what_the_admin_made_of_the_milters(site, tmp_path):
    site.init(tmp_path, "milter")
    apply_lines(site)
    ours = f"{{ inet:{load(site.config).listen[0].address}, default_action=accept }}"
    site.postfix.run("postconf", "-e", f"smtpd_milters = {ours}, inet:localhost:8891")
    assert f"+smtpd_milters = inet:localhost:8891 {ours}\n" in site.run("init").stdout
    assert "+smtpd_milters = inet:localhost:8891\n" in site.run("init", "--placement", "lmtp").stdout


def test_settings_that_change_after_a_second_init_are_not_overwritten(site, tmp_path):
    site.init(tmp_path, "milter")
    apply_lines(site)
    site.run("init", "--placement", "lmtp")
    append(site.config, "workers: 3")
    assert "Run that again first" in site.script("connect.sh", status=1)
    site.run("init", "--placement", "lmtp")
    staged = load(site.folder / "next/config.yaml")
    assert (staged.workers, staged.listen[0].placement, staged.aliases) == (3, "lmtp", ())


@pytest.mark.parametrize(
    "text",
    [
        "# top\naliases:\n  - /a  # one\n  - /b\n\n# next\nworkers: 2\n",
        "# top\naliases: [/a,\n  /b]\n# next\nworkers: 2",
        "# top\naliases:\n# next\nworkers: 2\n",
        "# top\n# next\nworkers: 2\n",
    ],
)
def test_one_setting_is_replaced_and_the_comments_stay(text):
    changed = with_settings(text, {"aliases": ["/c"]})
    assert yaml.safe_load(changed) == {"aliases": ["/c"], "workers": 2}
    assert "# top\n" in changed
    assert "# next\nworkers: 2" in changed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_that_were_saved_on_windows_are_kept(site, tmp_path, encoding):
    site.init(tmp_path, "milter")
    site.config.write_text(f"{site.config.read_text()}workers: 3  # Zoë\n", encoding, newline="\r\n")
    site.run("init", "--placement", "lmtp")
    assert load(site.config).listen[0].placement == "lmtp"
    assert "workers: 3  # Zoë" in site.config.read_text()
