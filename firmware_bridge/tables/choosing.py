"""Of the columns or parameters that could give a field, one is taken. Several are never averaged."""

from collections.abc import Mapping, Set
from dataclasses import replace

from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.vocabulary.quantities import NameMeaning, Rank, candidates
from firmware_bridge.vocabulary.units import is_measured


def side_by_side(terms: Mapping[str, NameMeaning]) -> dict[str, NameMeaning]:
    """Where one pollutant is given for several places, as in "porch PM2.5" and "attic PM2.5", each is a node."""
    pollutants = {label: term for label, term in terms.items() if term.pollutant and not term.node}
    ties = [[pollutants[label].place for label in labels] for labels in candidates(pollutants).values()]
    has_nodes = any(term.node for term in terms.values())
    if not has_nodes and not any(len(set(places)) == len(places) > 1 and all(places) for places in ties):
        return dict(terms)
    places = {term.place for term in pollutants.values()}
    return {label: replace(term, node=term.node or _nearest(term.place, places)) for label, term in terms.items()}


def chosen(terms: Mapping[str, NameMeaning], empty: Set[str], option_prefix: str) -> dict[str, NameMeaning]:
    """Each label is spelt as `--column` takes it. Those in `empty` have no value in the first rows."""
    filled = {(term.node, term.field) for label, term in terms.items() if label not in empty}
    rivals = {
        label: term
        for label, term in terms.items()
        if label not in empty or term.rank >= Rank.EXACT or (term.node, term.field) not in filled
    }
    own_places = {rivals[labels[0]].place for labels in candidates(rivals).values() if rivals[labels[0]].pollutant}
    other_places = {term.place for term in rivals.values() if term.pollutant} - own_places
    for label, term in list(rivals.items()):
        if term.rank == Rank.PLACED and not term.pollutant:  # the weather should be that of the pollutant's place
            if _nearest(term.place, own_places):
                rivals[label] = replace(term, rank=Rank.EXACT)
            elif _nearest(term.place, other_places):
                del rivals[label]
    taken = {}
    for first, *others in candidates(rivals).values():
        if others and _is_doubtful([rivals[label] for label in (first, *others)]):
            field = terms[first].field
            raise Question(
                f"{first!r} and {others[0]!r} both hold {field}; leave one out with {option_prefix}column "
                f"'{others[0]}=skip', or name each one's node as in '{others[0]}={field}@NODE'",
                *(Answer("column", "HEADER=skip", f"{label}=skip") for label in others),
            )
        taken[first] = terms[first]
    return taken


def _nearest(place: str, places: Set[str]) -> str:
    """Find the place with which this one begins, so that "porch bme280" belongs to "porch"."""
    return max((other for other in places if other and f"{place} ".startswith(f"{other} ")), key=len, default="")


def _is_doubtful(tied: list[NameMeaning]) -> bool:
    """Either of one node's two thermometers will do. A chip's name has digits, unlike a room's."""
    if tied[0].pollutant or tied[0].rank == Rank.GIVEN:
        return is_measured(tied[0].field)
    return tied[0].rank == Rank.PLACED and sum(term.place.replace(" ", "").isalpha() for term in tied) > 1
