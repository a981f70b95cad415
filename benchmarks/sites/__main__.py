"""python -m benchmarks.sites [--corpus NAME] [--order shuffled] [--seeds N] [SITE...]: a Markdown table.

Rates are over the whole period after the first sync, pooled over the seeds. On a site with a careless user
they are the other users', beside those of the same site without the carelessness.
"""

import argparse
import functools
import random
from dataclasses import replace

from benchmarks.accuracy.targets import markdown
from benchmarks.sites.year import Behaviour, Year
from tests.rig.corpora import labelled

READ_ONLY = Behaviour(archiving=False)
SITES = {
    "usual": Behaviour(),
    "70% corrected": Behaviour(corrected=0.7),
    "read-only": READ_ONLY,
    "read-only, 70% corrected": replace(READ_ONLY, corrected=0.7),
    "1 user": Behaviour(users=1),
    "50 users": Behaviour(users=50),
    "empty Junk": Behaviour(full_junk=False),
    "empty Junk, 70% corrected": Behaviour(full_junk=False, corrected=0.7),
    "read-only, empty Junk": replace(READ_ONLY, full_junk=False),
    "lessons last a quarter": Behaviour(lesson_days=91),
    "read-only, one bins 40": replace(READ_ONLY, binned=40),
    "one files backwards": Behaviour(backwards=True),
}


@functools.cache
def year(corpus, order, behaviour, seed):
    mail = labelled(corpus.removesuffix("1"))
    if corpus == "enron1":  # the first of its six people
        mail = [(path, spam) for path, spam in mail if "enron1" in path.parts]
    if order == "shuffled":
        random.Random(seed).shuffle(mail)
    return Year(behaviour, seed).run(mail)


def rate(years, spam, form, worst, first_user=0):
    tags = [[each.tagged for each in one if each.spam == spam and each.user >= first_user] for one in years]
    pooled = sum(map(sum, tags)) / sum(map(len, tags))
    return f"{pooled:{form}}", f"{worst(sum(each) / len(each) for each in tags):{form}}"


def row(name, options):
    def years(behaviour):
        return [year(options.corpus, options.order, behaviour, seed) for seed in range(options.seeds)]

    behaviour = SITES[name]
    careful = replace(behaviour, binned=0, backwards=False)
    cells = [name]
    for kind in ((False, ".2%", max), (True, ".1%", min)):
        pooled, worst = rate(years(behaviour), *kind, first_user=behaviour != careful)
        if behaviour != careful:
            pooled += f" (without: {rate(years(careful), *kind, first_user=1)[0]})"
        cells += [pooled, worst]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", metavar="SITE", help=f"of: {'; '.join(SITES)}".replace("%", "%%"))
    parser.add_argument("--corpus", default="spamassassin", choices=["spamassassin", "enron1", "recent-site"])
    parser.add_argument("--order", default="arrival", choices=["arrival", "shuffled"])
    parser.add_argument("--seeds", type=int, default=5, help="years to pool, with other choices by the users")
    options = parser.parse_args()
    if unknown := set(options.sites) - SITES.keys():
        parser.error(f"there is no site {unknown.pop()!r}")
    print(markdown(["site", "good mail tagged", "worst year", "spam caught", "worst year"], []))
    for name in options.sites or SITES:
        print(f"| {' | '.join(row(name, options))} |", flush=True)


if __name__ == "__main__":
    main()
