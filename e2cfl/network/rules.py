"""Which rule holds for each pair of hosts.

Sets of hosts are the bits of an integer, so that `validate` never walks through the pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import groupby
from operator import or_

from e2cfl.scenario.document import Where
from e2cfl.scenario.network import LinkRule, bits_per_second, milliseconds, percent
from e2cfl.scenario.problems import Problem

MAX_LINKS = 100_000
# A u32 filter list takes 2,048 entries, and a host may have two addresses in a family.
MAX_DESTINATIONS = 1000

Pair = tuple[str, str]


@dataclass(frozen=True)
class Shape:
    """What happens to packets in one direction. Zero leaves that quality alone."""

    bits_per_second: float = 0
    delay_ms: float = 0
    jitter_ms: float = 0
    loss_percent: float = 0
    shared: str = ""
    """Pairs with the same name here have `bits_per_second` between them."""


@dataclass(frozen=True)
class _Claim:
    """One direction of one rule."""

    rank: tuple[bool, bool, int, bool]
    """The lowest wins."""
    number: int
    sources: int
    destinations: int
    shape: Shape


class LinkResolver:
    """The rules of one app_conf over some hosts. `select` gives the hosts of a selector."""

    def __init__(
        self,
        rules: Sequence[LinkRule],
        app_conf: str | None,
        hosts: Sequence[str],
        select: Callable[[str], Iterable[str]],
    ) -> None:
        self._hosts = hosts
        self._app_conf = app_conf
        bit_of = {name: 1 << place for place, name in enumerate(hosts)}
        self._mask = cache(lambda selector: sum(bit_of[name] for name in set(select(selector))))
        self._won: list[tuple[int, int, Shape]] = []
        self._ties: dict[tuple[int, int], Pair] = {}
        claims = sorted(self._claims(rules), key=lambda claim: (claim.rank, claim.number))
        self._sharing_rules = {claim.shape.shared: claim.number for claim in claims if claim.shape.shared}
        self._settle(claims)

    def links(self) -> dict[Pair, Shape]:
        """Return the shaped links, in the hosts' order. Ask for `problems` first."""
        found = [(source, place, shape) for source, mask, shape in self._won for place in _places(mask)]
        found.sort(key=lambda link: link[:2])
        return {(self._hosts[source], self._hosts[place]): shape for source, place, shape in found}

    def links_of(self, host: str) -> dict[Pair, Shape]:
        """Return the shaped links to and from one host, however many the others have."""
        own, names = self._hosts.index(host), self._hosts
        return {
            (names[source], names[place]): shape
            for source, mask, shape in self._won
            for place in _places(mask if source == own else mask & 1 << own)
        }

    def problems(self, networks: Where) -> Iterator[Problem]:
        for (first, second), (source, destination) in self._ties.items():
            line = (networks / first).position().line
            message = f"this rule and the one on line {line} both shape {source} to {destination}"
            hint = "they cover as many pairs, so neither wins: narrow one, or give them different app_confs"
            yield (networks / second).error("tied-rules", message, hint)
        yield from self._sharing_problems(networks)
        counts = [0] * len(self._hosts)
        for place, mask, _ in self._won:
            counts[place] += mask.bit_count()
        rules = f"the rules of app_conf '{self._app_conf}'" if self._app_conf else "the rules"
        hint = "name only the pairs that talk, with 'src' and 'dst'"
        if sum(counts) > MAX_LINKS:
            message = f"{rules} shape {sum(counts):,} links, and the limit is {MAX_LINKS:,}"
            yield networks.error("too-many-links", message, hint, of_key=True)
        elif (most := max(counts, default=0)) > MAX_DESTINATIONS:
            busiest = self._hosts[counts.index(most)]
            message = f"{rules} shape {most:,} links from {busiest}, and the limit is {MAX_DESTINATIONS:,}"
            yield networks.error("too-many-links", message, hint, of_key=True)

    def _sharing_problems(self, networks: Where) -> Iterator[Problem]:
        """One queue must see all the packets, so they must all leave one host, or all reach one."""
        for name, number in self._sharing_rules.items():
            ends = [(source, mask) for source, mask, shape in self._won if shape.shared == name]
            if len(ends) > 1 and reduce(or_, (mask for _, mask in ends)).bit_count() > 1:
                message = "this shared link has several hosts at both ends, which can only be simulated"
                hint = "name one host as `src` or as `dst`, such as the server"
                yield (networks / number / "shared").warning("unshareable", message, hint).stopping_deploy()

    def _claims(self, rules: Sequence[LinkRule]) -> Iterator[_Claim]:
        holding = [
            (number, rule)
            for number, rule in enumerate(rules)
            if not rule.app_conf or self._app_conf in rule.app_conf
        ]
        with_defaults = [rule for _, rule in holding if rule.has_defaults]
        defaults = min(with_defaults, key=lambda rule: not rule.app_conf, default=LinkRule.model_construct())
        everyone = (1 << len(self._hosts)) - 1
        for number, rule in holding:
            if rule.has_defaults:
                shape = _shape(rule.default_rate, rule.default_delay, None, rule.default_loss)
                yield _Claim((not rule.app_conf, True, 0, False), number, everyone, everyone, shape)
            if rule.src and rule.dst:
                shape = _shape(
                    rule.rate or defaults.default_rate,
                    rule.delay or defaults.default_delay,
                    rule.jitter,
                    rule.loss or defaults.default_loss,
                )
                src, dst = self._mask(rule.src), self._mask(rule.dst)
                pairs = src.bit_count() * dst.bit_count()
                forth, back = (
                    replace(shape, shared=f"rule {number + 1}{way}" if rule.shared else "")
                    for way in ("", ", back")
                )
                yield _Claim((not rule.app_conf, False, pairs, False), number, src, dst, forth)
                if rule.symmetric:
                    yield _Claim((not rule.app_conf, False, pairs, True), number, dst, src, back)

    def _settle(self, claims: list[_Claim]) -> None:
        # A host's traffic to itself is no link.
        taken = [1 << place for place in range(len(self._hosts))]
        for _, group in groupby(claims, lambda claim: claim.rank):
            equals = list(group)
            better: dict[int, int] = {}
            alike: dict[Shape, dict[int, int]] = {}
            for claim in equals:
                agreed = alike.setdefault(claim.shape, {})
                shapes, has_tie = claim.shape != Shape(), False
                for source in _places(claim.sources):
                    wanted = claim.destinations & ~better.setdefault(source, taken[source])
                    disputed = wanted & taken[source] & ~agreed.get(source, 0)
                    if disputed and not has_tie:
                        has_tie = True
                        self._note_tie(claim, equals, source, next(_places(disputed)))
                    if new := wanted & ~taken[source]:
                        taken[source] |= new
                        agreed[source] = agreed.get(source, 0) | new
                        if shapes:
                            self._won.append((source, new, claim.shape))

    def _note_tie(self, claim: _Claim, equals: list[_Claim], source: int, destination: int) -> None:
        rival = next(each for each in equals if each.sources >> source & each.destinations >> destination & 1)
        self._ties.setdefault((rival.number, claim.number), (self._hosts[source], self._hosts[destination]))


def _shape(rate: str | None, delay: str | None, jitter: str | None, loss: str | None) -> Shape:
    return Shape(
        bits_per_second(rate or "0"),
        milliseconds(delay or "0"),
        milliseconds(jitter or "0"),
        percent(loss or "0"),
    )


def _places(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
