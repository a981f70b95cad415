"""What is done with a message once it has a score, for the site and for single domains and users."""

from typing import Annotated

import msgspec

from nbmilter.config.section import Section, about

Probability = Annotated[float, msgspec.Meta(ge=0.5, lt=1)]
Sender = Annotated[str, msgspec.Meta(pattern=r"^[^\s@*]*@?[^\s@*]+$")]


class Rules(Section, frozen=True, kw_only=True):
    threshold: Annotated[Probability, about("Mail is tagged as spam from this probability up.")] = 0.9
    quarantine: Annotated[bool, about("Hold sure spam instead of delivering it tagged.")] = False
    quarantine_threshold: Annotated[Probability, about("The probability from which spam is held.")] = 0.999
    refuse: Annotated[
        bool,
        about("Refuse sure spam during SMTP. Where that would bounce or hit others, it is tagged or held."),
    ] = False
    refuse_threshold: Annotated[Probability, about("The probability from which spam is refused.")] = 0.9999
    allow: Annotated[
        tuple[Sender, ...],
        about("Addresses and domains whose mail is always delivered, if its `From` is proven."),
    ] = ()
    block: Annotated[tuple[Sender, ...], about("Addresses and domains whose mail is always spam.")] = ()
    learn: Annotated[bool, about("Learn from what is filed in IMAP folders.")] = True


class Override(Section, frozen=True, kw_only=True):
    """The site's rules where a domain or user differs. `allow` and `block` add to the site's lists."""

    threshold: Probability | None = None
    quarantine: bool | None = None
    quarantine_threshold: Probability | None = None
    refuse: bool | None = None
    refuse_threshold: Probability | None = None
    allow: tuple[Sender, ...] = ()
    block: tuple[Sender, ...] = ()
    learn: bool | None = None
