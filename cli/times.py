"""Times as people type them."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from seams.client.requests import local_zone
from seams.domain.calendar import instant, zone_name
from seams.errors import InvalidInput

_CLOCK = re.compile(r"(?:(today|tomorrow) +)?([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?", re.IGNORECASE)


def zone_of(tz: str | None) -> ZoneInfo:
    return ZoneInfo(zone_name(tz or local_zone()))


def parse_time(text: str, tz: str | None, now: datetime | None = None) -> datetime:
    """An ISO 8601 date or time, `tomorrow 9:00`, or `17:30` for the next such time. No offset means `tz`."""
    zone = zone_of(tz)
    now = (now or datetime.now(zone)).astimezone(zone)
    try:
        if match := _CLOCK.fullmatch(text.strip()):
            day, clock = (match[1] or "").lower(), time(int(match[2]), int(match[3]), int(match[4] or 0))
            later = day == "tomorrow" or (not day and clock <= now.time())
            parsed = datetime.combine(now.date() + timedelta(days=later), clock)
        else:
            parsed = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InvalidInput(
            f"{text!r:.60} is not a time. Write it like 2030-01-31 09:00, 2030-01-31T08:00Z, tomorrow 9:00 or 17:30."
        ) from None
    return datetime.fromtimestamp(instant(parsed, zone.key), zone)
