"""Which pack holds each blob, and which series use each pack.

A writer notes its use of a pack under a shared lock on the pack's row, and retention takes a pack only under an
exclusive one. So a blob that a writer was told is stored stays stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import any_, delete, func, insert, select

from seams.errors import Expired
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.snapshots.tables import blobs, pack_uses, packs, series

_ADD_BLOBS = Compiled(insert(blobs))


class Location(NamedTuple):
    hash: str
    pack: str
    start: int
    size: int


def locate(tx: Tx, hashes: Sequence[str]) -> list[Location]:
    """Writers that raced may have put a blob into several packs."""
    # Thousands of parameters cost PostgreSQL's driver several times what one text does.
    wanted = (
        blobs.c.hash == any_(func.string_to_array(" ".join(hashes), " ")) if tx.postgres else blobs.c.hash.in_(hashes)
    )
    return list(map(Location._make, tx(select(blobs).where(wanted)).all()))


def _use_stored(tx: Tx, user: str, hashes: Sequence[str]) -> set[str]:
    found = {each.hash: each.pack for each in locate(tx, hashes)}
    if not found:
        return set()
    query = select(packs.c.id).where(packs.c.id.in_(set(found.values())))
    if kept := set(tx(query.with_for_update(read=True)).scalars()):
        tx(tx.insert(pack_uses).on_conflict_do_nothing(), [{"series": user, "pack": pack} for pack in sorted(kept)])
    return {hash for hash, pack in found.items() if pack in kept}


def use_blobs(tx: Tx, user: str, hashes: Sequence[str], pack: str | None = None) -> set[str]:
    """Those that are stored, which the series keeps from here on.

    If some are not, `pack` is noted for them before it is put, so that no crash leaves an object that nobody knows.
    """
    tx.add(series, id=user)
    stored = _use_stored(tx, user, hashes)
    if pack and len(stored) < len(hashes):
        tx.add(packs, id=pack)
        tx.add(pack_uses, series=user, pack=pack)
    return stored


def add_pack(tx: Tx, user: str, contents: Sequence[Location]) -> bool:
    """After it has been put. False if others have stored most of it meanwhile, and it is given up."""
    pack = contents[0].pack
    if tx(select(blobs.c.hash).where(blobs.c.pack == pack).limit(1)).first():
        return True
    ours = (pack_uses.c.series == user) & (pack_uses.c.pack == pack)
    if not tx(select(pack_uses.c.pack).where(ours).with_for_update()).first():
        raise Expired(f"{user} was deleted while its files were being stored.")
    stored = _use_stored(tx, user, [each.hash for each in contents])
    new = [each for each in contents if each.hash not in stored]
    if 2 * sum(each.size for each in new) < sum(each.size for each in contents):
        tx(delete(pack_uses).where(ours))
        return False
    tx(_ADD_BLOBS, [each._asdict() for each in new])
    return True
