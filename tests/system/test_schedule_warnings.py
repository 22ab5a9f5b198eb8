"""A misleading cron line, through the API and the command line."""

from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.service import service


def test_each_answer_about_a_misleading_line_carries_its_warning(request, tmp_path):
    with service(request, tmp_path / "fleet") as fleet:
        seams = ForkedCommandLine(tmp_path / "client", SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)
        made = fleet.post("/schedules", name="odd", cron="0 7 ? * FRI-MON", job={"command": "true"})
        assert (made["cron"], made["warnings"]) == ("0 7 ? * FRI-MON", [])
        line = ("--cron", "0 0 */2 * MON")
        for words in (("preview", *line), ("add", *line, "--", "true"), ("edit", "odd", *line), ("show", "odd")):
            done = seams("schedule", *words)
            assert "matches both the day" in done.stderr and "matches both" not in done.stdout
        warnings = fleet.get("/schedules/odd")["warnings"]
        assert warnings and fleet.post("/schedules/preview", cron=line[1])["warnings"] == warnings
