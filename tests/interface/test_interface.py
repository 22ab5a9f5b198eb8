import pytest
from support.surfaces import SURFACES, recorded


@pytest.mark.parametrize("name", SURFACES)
def test_no_public_name_is_removed_or_changed_and_each_new_one_is_recorded(name):
    today, promised = set(SURFACES[name]()), recorded(name)
    # What was needed may become optional. Once that is recorded, it cannot be needed again.
    kept = today | {f"{line} is needed" for line in today}
    assert not sorted(promised - kept), "Programs depend on these. Put them back."
    assert not sorted(today - promised), "Run bin/snapshot, which makes these a promise."
