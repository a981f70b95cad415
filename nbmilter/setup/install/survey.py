"""From the servers as they are, and the admin's choices, to a plan."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from nbmilter.config import Settings
from nbmilter.config.mta import Address
from nbmilter.errors import NbmilterError, SettingsError
from nbmilter.placements import INSTALLABLE, PLACEMENTS, PlacementName
from nbmilter.setup.dovecot import DovecotConfig
from nbmilter.setup.install.earlier_filters import guard_the_door
from nbmilter.setup.install.plan import TAG_ONLY, InstallPlan
from nbmilter.setup.install.previous import PreviousInstall
from nbmilter.setup.install.wiring import Wiring, by_lmtp, bypass, mailbox_transports, wire
from nbmilter.setup.postfix import PostfixConfig
from nbmilter.system import programs

DEFAULT_ACCOUNT = "nbmilter"


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """What is not given is as in the previous installation, or else as fits best."""

    config: Path
    data_dir: Path | None
    placement: PlacementName | None
    listen: str | None
    next_hop: str | None
    account: str | None
    no_dovecot: bool


def make_plan(options: InitOptions) -> InstallPlan:
    live = PostfixConfig.survey()
    previous = PreviousInstall.find(options.config, live)
    postfix = live.changed(previous.without_us) if previous else live
    dovecot = _dovecot(options, previous)
    best, reason = _recommend(postfix, dovecot)
    old = previous.listener if previous else None
    kept = old.placement if old and old.placement in INSTALLABLE else None
    if previous and kept and kept != best and PLACEMENTS[kept].last_hop:
        # Something speaks against the last hop here. It stays only where it is in force, and gets the mail.
        kept = kept if previous.connected and not bypass(postfix, dovecot).certain else None
    placement = options.placement or kept or best
    try:
        wiring = _wiring(placement, postfix, dovecot, options, previous)
    except ValueError as error:
        raise SettingsError(str(error)) from None
    guard_the_door(wiring, postfix, options.config.parent)
    data_dir = options.data_dir or Path((previous.settings if previous else Settings()).data_dir)
    account = options.account or (previous.account if previous else DEFAULT_ACCOUNT)
    why = f"{best}, because {reason}."
    choice = f"Placement: {why}" if placement == best else f"Placement: {placement}. Recommended here: {why}"
    return InstallPlan(
        options.config, data_dir.absolute(), account, choice, wiring, postfix, dovecot, previous
    )


def _dovecot(options: InitOptions, previous: PreviousInstall | None) -> DovecotConfig | None:
    if not previous:
        return None if options.no_dovecot else DovecotConfig.survey()
    if previous.has_dovecot and options.no_dovecot:
        raise NbmilterError(
            "This set-up includes Dovecot. Run its disconnect.sh and move its folder away first."
        )
    return (
        DovecotConfig.survey(without=options.config.with_name("dovecot.conf"))
        if previous.has_dovecot
        else None
    )


def _recommend(postfix: PostfixConfig, dovecot: DovecotConfig | None) -> tuple[PlacementName, str]:
    """The placement for this machine, and why."""
    if dovecot and (transports := mailbox_transports(postfix, dovecot)):
        if not by_lmtp(transports) and postfix["recipient_delimiter"].strip(TAG_ONLY):
            return "milter", "Dovecot would cut a mailbox's name short at Postfix's recipient_delimiter"
        if table := bypass(postfix, dovecot).table:
            return "milter", f"{table} can lead mail to Dovecot by another way than Postfix's default"
        return "lmtp", "Dovecot holds the mailboxes, and this way each one gets its own verdict"
    if not postfix.found and (programs.find("exim4") or programs.find("exim")):
        return "spamd", "this machine runs Exim"
    return "milter", "it needs the least change to Postfix"


def _wiring(
    placement: PlacementName,
    postfix: PostfixConfig,
    dovecot: DovecotConfig | None,
    options: InitOptions,
    previous: PreviousInstall | None,
) -> Wiring:
    listen, next_hop = (Address.parse(text) if text else None for text in (options.listen, options.next_hop))
    if not (previous and (old := previous.listener)):
        return wire(placement, postfix, dovecot, listen, next_hop)
    traits, same = PLACEMENTS[placement], old.placement == placement
    milter_item = previous.milter_item() if same and not listen else None
    if traits.public:  # it takes all of Postfix's addresses, unless the admin had chosen another
        chosen = same and old.endpoint not in postfix.public_addresses
    else:
        chosen = same or bool(old.traits.handed_by and traits.handed_by and not old.clients)
    listen = listen or (old.endpoint if chosen else None)
    next_hop = next_hop or (Address.parse(old.next_hop) if same and old.next_hop else None)
    wiring = wire(placement, postfix, dovecot, listen, next_hop, milter_item=milter_item)
    if same:
        theirs = {each.endpoint: each for each in previous.settings.listen if each.placement == placement}
        wiring.listeners = [
            replace(
                base := theirs.pop(new.endpoint, old),
                address=new.address,
                next_hop=new.next_hop,
                own_domains=tuple(dict.fromkeys(base.own_domains + new.own_domains)),
            )
            for new in wiring.listeners
        ]
        wiring.listeners += [each for each in theirs.values() if each is not old]
    wiring.listeners += [
        each for each in previous.settings.listen if each.placement not in (old.placement, placement)
    ]
    return wiring
