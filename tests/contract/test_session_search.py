"""Searching what was said in sessions, on each kind of ledger."""

from contextlib import closing

import pytest
from sqlalchemy import insert

from seams.ledger import Ledger, retention, sessions
from seams.ledger.schema import passages
from seams.ledger.sessions import log
from seams.records.events import UserSaid
from seams.records.options import Place

SAID = {
    "deploy": "The deployment of src/zebra_42.py failed at 3e4f12a",
    "café": "Rendez-vous au Café, près de l\u2019Élysée",
    "decomposed": "Un re\u0301sume\u0301",
    "plain": "A naive cafeteria",
    "letters": "Łódź, Søren und die Straße",
    "russian": "Ошибка сборки — Ёлка",
    "chinese": "请用Python检查数据库连接\uff0c然后重试。",
    "apart": "库存的数量有依据",
    "korean": "데이터베이스를 확인",
    "far": "Crème " * 300 + "brûlée at last",
}
FOUND = {
    "deplo": "deploy",
    "ZEB 42 3e4f": "deploy",
    "ployment": "",
    "d": "",
    "cafe": "café plain",
    "CAFÉ": "café plain",
    "elys pres": "café",
    "resume": "decomposed",
    "résu": "decomposed",
    "naïve": "plain",
    "lodz soren strasse": "letters",
    "ошиб елка": "russian",
    "数据库": "chinese",
    "库": "apart chinese",
    "连接 重试": "chinese",
    "python": "chinese",
    "用pyth": "chinese",
    "据数": "",
    "데이터": "korean",
    "brulee": "far",
    "cafe' | !zebra:* & \"": "",
}


def say(tx, name, text):
    log.append(tx, sessions.new_session(tx, Place(), None, f"ses_{name}"), None, [UserSaid(text=text)])


def say_as_the_first_release(tx, name, text):
    sessions.new_session(tx, Place(), None, f"ses_{name}")
    tx(insert(passages).values(session_id=f"ses_{name}", seq=1, type="user-message", time=tx.now, text=text))


@pytest.mark.parametrize("store", [say, say_as_the_first_release])
def test_a_word_is_found_by_its_start_without_its_accents_and_in_a_script_without_spaces(ledger_url, store):
    def hits(words):
        return ledger.read(sessions.search, words, 50).items

    with closing(Ledger(ledger_url)) as ledger:
        ledger.migrate()
        for name, text in SAID.items():
            ledger.write(store, name, text)
        incomplete = ledger.read(sessions.incomplete_passages)
        assert len(incomplete) == (0 if store is say else sum(not text.isascii() for text in SAID.values()))
        for _ in range(2):  # as two schedulers may
            ledger.write(sessions.complete_passages, incomplete)
        assert not ledger.read(sessions.incomplete_passages)

        assert {words: " ".join(sorted(hit.session_id[4:] for hit in hits(words))) for words in FOUND} == FOUND
        assert [hit.snippet for hit in hits("数据库")] == [SAID["chinese"]]
        assert [hit.snippet for hit in hits("brulee")] == ["…" + "Crème " * 10 + "brûlée at last"]

        ledger.write(retention.remove_session, "ses_far")
        ledger.write(say, "next", "It takes the number of that passage")
        assert not hits("creme")


def test_pages_of_hits_miss_none_however_far_apart_they_are(ledger_url):
    numbers = [40_000, 39_001, 39_000, 23_001, 23_000, 1]
    rows = [
        {"id": each, "session_id": "ses_a", "seq": each, "type": "", "time": 1, "text": "heron"} for each in numbers
    ]
    with closing(Ledger(ledger_url)) as ledger:
        ledger.migrate()
        ledger.write(lambda tx: tx(insert(passages), rows))
        first = ledger.read(sessions.search, "her", 4)
        rest = ledger.read(sessions.search, "her", 4, first.cursor)
    assert ([hit.seq for hit in first.items + rest.items], rest.cursor) == (numbers, None)
