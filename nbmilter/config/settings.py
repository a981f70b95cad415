"""All the settings, as one frozen value."""

from typing import Annotated, Literal

from nbmilter.config.filtering import Override, Rules
from nbmilter.config.imap import ImapSettings
from nbmilter.config.model import ModelSettings
from nbmilter.config.mta import Limits, Listener
from nbmilter.config.section import about
from nbmilter.config.storage import Retention
from nbmilter.config.web import DigestSettings, WebSettings


class Settings(Rules, frozen=True, kw_only=True):
    data_dir: Annotated[str, about("Where the database lives. It is made on first use, owner-only.")] = (
        "/var/lib/nbmilter"
    )
    database: Annotated[
        str | None, about("A `postgresql://` URL that several hosts share. Without it SQLite is used.")
    ] = None
    workers: Annotated[int, about("Processes that filter mail; 0 means one for each core.", least=0)] = 0
    dry_run: Annotated[
        bool, about("Score and log mail beside the present filter, but change and hold nothing.")
    ] = False
    aliases: Annotated[
        tuple[str, ...],
        about("Alias files, or `type:name` tables that `postmap -q` reads, which lead to mailbox owners."),
    ] = ()
    local_domains: Annotated[
        tuple[str, ...],
        about("Domains of system users, as in Postfix's `mydestination`. Login `ann` is `ann@` the first."),
    ] = ()
    recipient_delimiter: Annotated[
        str, about("Characters that start an address's tag, as in Postfix: `ann+shop@` is `ann@`.")
    ] = "+"
    trusted_verifiers: Annotated[
        tuple[str, ...],
        about("Names in `Authentication-Results` of the DKIM or DMARC verifiers that run before us."),
    ] = ()
    earlier_filters: Annotated[
        tuple[Literal["rspamd", "spamassassin", "bogofilter"], ...],
        about("The site's filters that run before us. What they flag is tagged, unless the user wants it."),
    ] = ()
    domains: Annotated[dict[str, Override], about("Rules that differ for a recipient domain.")] = {}  # noqa: RUF012
    users: Annotated[dict[str, Override], about("Rules that differ for one user.")] = {}  # noqa: RUF012
    listen: Annotated[tuple[Listener, ...], about("The ways in that `serve` offers.")] = ()
    limits: Annotated[Limits, about("Limits on what is accepted.")] = Limits()
    model: Annotated[ModelSettings, about("The model. A name alone will do.")] = ModelSettings()
    keep: Annotated[Retention, about("How long things are kept.")] = Retention()
    imap: Annotated[ImapSettings | None, about("Learning from IMAP folders; off until set.")] = None
    web: Annotated[WebSettings | None, about("The web interface; off until set.")] = None
    digest: Annotated[DigestSettings, about("Mail that lists a user's held messages.")] = DigestSettings()
