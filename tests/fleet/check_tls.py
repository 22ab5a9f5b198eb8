"""The fleet of the TLS tests, with its spills in S3."""

import pytest
from system.test_tls import site, test_a_job_and_its_long_output_cross_every_connection  # noqa: F401


@pytest.fixture(scope="module")
def spill_url(s3):
    return s3.url
